// Package cli holds the command line that the two programs share.
package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"reflect"
	"strings"
	"syscall"

	"github.com/alecthomas/kong"

	"github.com/yc-node/yc-node/internal/textfile"
)

const envPrefix = "YC_NODE"

// Program describes one of the binaries.
type Program struct {
	Name, Version, Description string
	// ListenAddress is the default of --listen-address.
	ListenAddress string
}

// Status is an exit status that needs no further message.
type Status int

// The statuses of the explaining commands, other than success.
const (
	Trouble        Status = 1
	ChangesPending Status = 2
)

func (s Status) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

// Command is a program's flags and subcommands, as a struct for kong.
type Command interface {
	// Execute runs the subcommand of that name.
	Execute(ctx context.Context, subcommand string) error
}

// Parser returns the parser of a program's command line.
func (p Program) Parser(command Command) *kong.Kong {
	return kong.Must(command,
		kong.Name(p.Name),
		kong.Description(p.Description),
		kong.DefaultEnvars(envPrefix),
		kong.Vars{"version": p.Name + " " + p.Version, "listen_address": p.ListenAddress},
		kong.KindMapper(reflect.String, kong.MapperFunc(decodeTrimmed)),
	)
}

// Main parses the command line, runs the command until SIGTERM, and exits.
func (p Program) Main(command Command) {
	for _, variable := range os.Environ() {
		if name, value, _ := strings.Cut(variable, "="); strings.HasPrefix(name, envPrefix+"_") {
			_ = os.Setenv(name, textfile.Trim(value)) // The name came from the environment, so it is valid.
		}
	}
	parser := p.Parser(command)
	parsed, err := parser.Parse(os.Args[1:])
	parser.FatalIfErrorf(err)

	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	err = command.Execute(ctx, parsed.Command())
	stop()
	if status, ok := errors.AsType[Status](err); ok {
		os.Exit(int(status))
	}
	parser.FatalIfErrorf(err)
}

func decodeTrimmed(ctx *kong.DecodeContext, target reflect.Value) error {
	var value string
	err := ctx.Scan.PopValueInto("string", &value)
	target.SetString(textfile.Trim(value))
	return err
}

// Words returns the entries of a list flag, which a file or a Secret may have
// parted with spaces or newlines as well as commas.
func Words(list []string) []string { return strings.Fields(strings.Join(list, " ")) }
