package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/yc-node/yc-node/test/guest/shell"
)

func ssh(ctx context.Context, host string, words []string) error {
	return runIn(ctx, host, strings.Join(words, " "), os.Stdin)
}

func scp(ctx context.Context, path, target string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	host, to, _ := strings.Cut(target, ":")
	return runIn(ctx, host, "cat >"+to, file)
}

func runIn(ctx context.Context, host, script string, stdin io.Reader) error {
	for entry := range strings.FieldsSeq(os.Getenv(shell.HostsVariable)) {
		if address, found := strings.CutPrefix(entry, host+"="); found {
			stdout, err := shell.Run(ctx, address, script, stdin)
			fmt.Print(stdout)
			return err
		}
	}
	return fmt.Errorf("%s is not among the guests in %s", host, shell.HostsVariable)
}
