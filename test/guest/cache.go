package guest

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
)

// BuildOnce returns the folder KIND-VERSION in a cache, which build fills if it is
// not there. A build that was interrupted starts again, and other versions are removed.
func BuildOnce(cache, name string, build func(dir string) error) (string, error) {
	if err := os.MkdirAll(cache, 0o755); err != nil {
		return "", err
	}
	lock, err := os.Open(cache)
	if err != nil {
		return "", err
	}
	defer lock.Close()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return "", fmt.Errorf("locking %s: %w", cache, err)
	}
	dir := filepath.Join(cache, name)
	done := filepath.Join(dir, ".built")
	if _, err := os.Stat(done); err == nil {
		return dir, nil
	}
	kind, _, _ := strings.Cut(name, "-")
	if err := removeVersions(cache, kind); err != nil {
		return "", err
	}
	fmt.Fprintf(os.Stderr, "Building %s, once. This takes a few minutes at most.\n", dir)
	if err := os.Mkdir(dir, 0o755); err != nil {
		return "", err
	}
	if err := build(dir); err != nil {
		return "", fmt.Errorf("building %s: %w", dir, err)
	}
	return dir, os.WriteFile(done, nil, 0o644)
}

func removeVersions(cache, kind string) error {
	entries, err := os.ReadDir(cache)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), kind+"-") {
			continue
		}
		if err := os.RemoveAll(filepath.Join(cache, entry.Name())); err != nil {
			return err
		}
	}
	return nil
}

// RunOnHost runs a command, and puts the end of its output in an error.
func RunOnHost(cmd *exec.Cmd) error {
	var output bytes.Buffer
	cmd.Stderr = &output
	if cmd.Stdout == nil {
		cmd.Stdout = &output
	}
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd.Args[0], err, lastBytes(output.String()))
	}
	return nil
}

func lastBytes(text string) string { return text[max(0, len(text)-4000):] }
