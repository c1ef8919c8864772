// Package cli holds the command line that the programs share.
//
// It uses cobra because a library that looks methods up by name, as kong does,
// stops the linker from dropping unused ones, and adds a fifth to the agent's size.
package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
)

// Program is one of the binaries.
type Program struct {
	Name, Version, Description string
	// ListenAddress is the default of --listen-address.
	ListenAddress string
	// PlanShows ends the sentence "Show ...".
	PlanShows string
}

// Command is a program's flags, and what it does with them.
type Command interface {
	// Bind declares the flags.
	Bind(flags FlagSet)
	// Prepare checks the flags. It is called before any of the rest.
	Prepare() error
	// Logger logs as the flags ask.
	Logger() *slog.Logger

	Run(ctx context.Context) error
	Plan(ctx context.Context) (Explanation, error)
	Doctor(ctx context.Context) (Explanation, error)
}

// StatusError is an exit status that needs no further message.
type StatusError int

// The statuses other than success.
const (
	ErrTrouble        StatusError = 1
	ErrChangesPending StatusError = 2
)

func (s StatusError) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

// Main runs the command line until it is done or SIGTERM comes, and exits.
func (p Program) Main(command Command) {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	err := p.root(command).ExecuteContext(ctx)
	stop()
	if status, ok := errors.AsType[StatusError](err); ok {
		os.Exit(int(status))
	} else if err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", p.Name, err)
		os.Exit(int(ErrTrouble))
	}
}

func (p Program) root(command Command) *cobra.Command {
	var version bool
	root := &cobra.Command{
		Use: p.Name, Long: p.Description,
		RunE: func(c *cobra.Command, _ []string) error { return command.Run(c.Context()) },
		PersistentPreRunE: func(c *cobra.Command, _ []string) error {
			if version {
				fmt.Fprintln(c.OutOrStdout(), p.Name, p.Version)
				return StatusError(0)
			} else if c.Name() == "help" {
				return nil
			}
			environmentErr := FlagSet{c.Flags()}.fromEnvironment()
			warnOfUnknownVariables(c.Root(), command.Logger())
			return errors.Join(environmentErr, command.Prepare())
		},
		SilenceUsage: true, SilenceErrors: true,
		CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
	}
	root.SetFlagErrorFunc(func(_ *cobra.Command, err error) error { return fmt.Errorf("%w; see --help", err) })
	root.Flags().SortFlags, root.PersistentFlags().SortFlags = false, false
	command.Bind(FlagSet{root.PersistentFlags()})
	FlagSet{root.PersistentFlags()}.addTwins()
	root.PersistentFlags().BoolVar(&version, "version", false, "Print the version and exit.")
	root.AddCommand(
		explaining("plan", "Show "+p.PlanShows+". Exits 0 if nothing would change, 2 if something would, 1 on trouble.", command.Plan),
		explaining("doctor", "Check what "+p.Name+" needs, with a fix for each failure. Exits 1 on a failure.", command.Doctor),
	)
	return root
}

func explaining(name, summary string, explain func(context.Context) (Explanation, error)) *cobra.Command {
	format := "text"
	command := &cobra.Command{
		Use: name, Short: summary, Args: cobra.NoArgs,
		RunE: func(c *cobra.Command, _ []string) error {
			explanation, err := explain(c.Context())
			if err != nil {
				return err
			}
			if err := write(c.OutOrStdout(), format, explanation); err != nil {
				return fmt.Errorf("writing the result: %w", err)
			}
			return explanation.Status()
		},
	}
	command.Flags().VarP(textValue{&format, []string{"text", "json"}}, "output", "o", "The `format`: text or json.")
	FlagSet{command.Flags()}.addTwins()
	return command
}
