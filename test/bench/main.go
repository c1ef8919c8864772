// Command bench measures the programs in bin/ beside the
// controllers of k8s.io/cloud-provider. Run it with "make bench".
//
// Progress goes to stderr, and a Markdown table to stdout. A missed target shows
// in the table; only a scenario that did not happen makes it exit non-zero.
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
	only := flag.String("only", "", "the scenarios to run, comma-separated (default all)")
	short := flag.Bool("short", false, "use few Nodes and short waits, to try the scenarios out")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	err := run(ctx, *only, *short)
	interrupted := ctx.Err() != nil
	stop()
	switch {
	case interrupted:
		fmt.Fprintln(os.Stderr, "\nInterrupted. All that the benchmark started has stopped.")
		os.Exit(exitInterrupted)
	case err != nil:
		fmt.Fprintln(os.Stderr, "\nThe benchmark failed:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, only string, short bool) error {
	chosen, err := choose(only)
	if err != nil {
		return err
	}
	b, err := newBench(short)
	if err != nil {
		return err
	}
	header, err := b.header(ctx)
	if err != nil {
		return err
	}
	results := b.play(ctx, chosen)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	var (
		rows     []row
		failures []error
	)
	for _, result := range results {
		rows, failures = append(rows, result.rows...), append(failures, result.err)
	}
	fmt.Printf("%s\n%s", header, table(rows))
	return errors.Join(failures...)
}
