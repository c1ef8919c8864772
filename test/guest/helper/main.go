// Command helper is the one program of ours in a guest, and the way to it.
//
//	helper shell    serves commands, in a guest only
//	helper pause    holds a pod's sandbox open
//	helper web      is a pod that answers with its Node's name
//	helper get URL  prints a page
//
// Under the name ssh or scp it stands in for those on the host, and reaches only guests.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
	err := run(ctx, filepath.Base(os.Args[0]), os.Args[1:])
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(ctx context.Context, name string, args []string) error {
	switch {
	case name == "ssh" && len(args) >= 2:
		return ssh(ctx, args[0], args[1:])
	case name == "scp" && len(args) == 2:
		return scp(ctx, args[0], args[1])
	case len(args) == 1 && args[0] == "shell":
		return serveShell(ctx)
	case len(args) == 1 && args[0] == "pause":
		<-ctx.Done()
		return nil
	case len(args) == 1 && args[0] == "web":
		return serveWeb(ctx)
	case len(args) == 2 && args[0] == "get":
		return get(ctx, args[1])
	}
	return errors.New("usage: helper shell|pause|web|get URL, ssh HOST COMMAND..., or scp FILE HOST:PATH")
}
