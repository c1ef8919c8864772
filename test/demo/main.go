// Command demo shows the programs in bin/ at work on a real
// control plane and a fake cloud. Run it with "make demo".
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"
)

const exitInterrupted = 130

func main() {
	keep := flag.Bool("keep", false, "leave the cluster up at the end, until Ctrl-C")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	err := run(ctx, *keep)
	interrupted := ctx.Err() != nil
	stop()
	switch {
	case err != nil && interrupted:
		fmt.Fprintln(os.Stderr, "\nInterrupted. All that the demo started has stopped.")
		os.Exit(exitInterrupted)
	case err != nil:
		fmt.Fprintln(os.Stderr, "\nThe demo failed:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, keep bool) (err error) {
	s := &stage{}
	defer func() { err = errors.Join(err, s.close()) }()
	if err := s.open(ctx); err != nil {
		return err
	}
	for i, scene := range s.scenes() {
		fmt.Printf("\n== %d. %s\n", i+1, scene.title)
		if err := scene.play(ctx); err != nil {
			return fmt.Errorf("scene %d: %w%s", i+1, err, s.logs())
		}
	}
	if err := s.watcher.Check(ctx); err != nil {
		return err
	}
	if keep {
		return s.holdOpen(ctx)
	}
	fmt.Println("\nThat is all. To explore this cluster with kubectl, run: make demo KEEP=1")
	return nil
}
