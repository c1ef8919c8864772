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
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// Program is one of the binaries.
type Program struct {
	Name, Version, Description string
	// ListenAddress is the default of --listen-address.
	ListenAddress string
	// PlanShows ends the sentence "Show ...".
	PlanShows string
	// Example is a few command lines, for --help.
	Example string
}

// Command is a program's flags, and what it does with them.
type Command interface {
	// Bind declares the flags.
	Bind(flags FlagSet)
	// Prepare checks the flags. It is called before Run, Plan and Doctor.
	Prepare() error
	// Logger logs as the flags ask.
	Logger() *slog.Logger

	Run(ctx context.Context) error
	// Plan is about the Nodes that it is given, or about everything if there are none.
	Plan(ctx context.Context, nodes []string) (Explanation, error)
	Doctor(ctx context.Context) (Explanation, error)
}

// Elected is a Command whose replicas elect a leader.
type Elected interface {
	// AskLeader is called for plan and doctor, before Prepare, and may set flags.
	AskLeader(ctx context.Context)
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
	var wantsVersion bool
	printVersion := func(c *cobra.Command, _ []string) { fmt.Fprintln(c.OutOrStdout(), p.Name, p.Version) }
	// The other commands work whatever the settings are.
	prepare := func(c *cobra.Command, _ []string) error {
		if wantsVersion {
			printVersion(c, nil)
			return StatusError(0)
		}
		environmentErr := FlagSet{c.Flags()}.fromEnvironment()
		warnOfUnknownVariables(c.Root(), command.Logger())
		if elected, ok := command.(Elected); ok && c.HasParent() && environmentErr == nil {
			elected.AskLeader(c.Context())
		}
		return errors.Join(environmentErr, command.Prepare())
	}
	root := &cobra.Command{
		Use: p.Name, Long: p.Description, Example: p.Example,
		PreRunE:      prepare,
		RunE:         func(c *cobra.Command, _ []string) error { return command.Run(c.Context()) },
		SilenceUsage: true, SilenceErrors: true,
	}
	root.SetFlagErrorFunc(func(_ *cobra.Command, err error) error { return fmt.Errorf("%w; see --help", err) })
	root.Flags().SortFlags = false
	root.PersistentFlags().SortFlags = false
	command.Bind(FlagSet{root.PersistentFlags()})
	finishFlags(root, root.PersistentFlags())
	root.PersistentFlags().BoolVar(&wantsVersion, "version", false, "Print the version and exit.")

	plan := &cobra.Command{Use: "plan [NODE...]", Short: "Show " + p.PlanShows, PreRunE: prepare, ValidArgsFunction: cobra.NoFileCompletions}
	plan.Long = plan.Short + ".\nIt writes nothing. It exits 0 if nothing would change, 2 if something would, and 1 on trouble."
	addExplanation(plan, func(ctx context.Context, args []string) (Explanation, error) {
		return command.Plan(ctx, nodeNames(args))
	})

	doctor := &cobra.Command{Use: "doctor", Short: "Check the setup, and print a fix for each failure", PreRunE: prepare, Args: cobra.NoArgs}
	doctor.Long = doctor.Short + ".\nIt writes nothing. It exits 1 if a check fails."
	addExplanation(doctor, func(ctx context.Context, _ []string) (Explanation, error) { return command.Doctor(ctx) })

	root.AddCommand(plan, doctor, &cobra.Command{Use: "version", Short: "Print the version", Args: cobra.NoArgs, Run: printVersion})
	return root
}

// addExplanation has a command print what explain returns, and exit with its status.
func addExplanation(command *cobra.Command, explain func(ctx context.Context, args []string) (Explanation, error)) {
	format := "text"
	command.RunE = func(c *cobra.Command, args []string) error {
		explanation, err := explain(c.Context(), args)
		if err != nil {
			return err
		}
		if err := write(c.OutOrStdout(), format, explanation); err != nil {
			return fmt.Errorf("writing the result: %w", err)
		}
		return explanation.Status()
	}
	command.Flags().VarP(textValue{&format, []string{"text", "json"}}, "output", "o", "The `format`: text or json.")
	finishFlags(command, command.Flags())
}

// finishFlags gives each flag its variable, a plain error, and completion of its choices.
func finishFlags(command *cobra.Command, flags *pflag.FlagSet) {
	flags.VisitAll(func(flag *pflag.Flag) {
		addTwin(flag)
		if text, ok := flag.Value.(textValue); ok && len(text.choices) > 0 {
			// This fails only for a flag that does not exist.
			_ = command.RegisterFlagCompletionFunc(flag.Name, cobra.FixedCompletions(text.choices, cobra.ShellCompDirectiveNoFileComp))
		}
		flag.Value = withPlainError(flag.Value)
		if flag.DefValue == "0s" {
			flag.DefValue = "" // The usage says what 0 means.
		}
	})
}

// nodeNames takes names as people type them, and as `kubectl get nodes -o name` prints them.
func nodeNames(args []string) []string {
	var names []string
	for _, arg := range SplitList(strings.ToLower(strings.Join(args, " "))) {
		names = append(names, strings.TrimPrefix(arg, "node/"))
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// NoSuchNode is the error for a name that plan was given.
func NoSuchNode(name string) error {
	return fmt.Errorf("there is no Node %.260q; `kubectl get nodes` lists them, and `kubectl get events --field-selector reason=NodeDeleted` shows recent deletions", name)
}
