// Command record writes the list of what a commit promises. Run it by `make promises`.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/yc-node/yc-node/test/promises"
)

func main() {
	if err := record(context.Background(), os.Args[1:]); err != nil {
		log.Fatal(err)
	}
}

func record(ctx context.Context, args []string) error {
	if len(args) != 1 {
		return errors.New("name the released commit, as in make promises RELEASE=097da82")
	}
	release := args[0]
	tree, err := os.MkdirTemp("", "yc-node-release")
	if err != nil {
		return err
	}
	defer os.RemoveAll(tree)
	unpack := exec.CommandContext(ctx, "bash", "-o", "pipefail", "-c", `git -C .. archive "$0" | tar -x -C "$1"`, release, tree)
	if output, err := unpack.CombinedOutput(); err != nil {
		return fmt.Errorf("unpacking %s: %w: %s", release, err, output)
	}
	lines, err := promises.Surface(tree)
	if err != nil {
		return err
	}
	folder := filepath.Join("promises", "releases", release)
	if err := os.MkdirAll(folder, 0o755); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(folder, "surface.txt"), []byte(strings.Join(lines, "\n")+"\n"), 0o644)
}
