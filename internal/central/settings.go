// Package central holds what the pruner and the controller share as programs that
// read the cloud and elect a leader.
package central

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"

	"github.com/yc-node/yc-node/internal/cli"
	"github.com/yc-node/yc-node/internal/cloudconfig"
	"github.com/yc-node/yc-node/internal/daemon"
	"github.com/yc-node/yc-node/internal/kube"
	"github.com/yc-node/yc-node/internal/leader"
)

// Settings are those that both programs have.
type Settings struct {
	cli.Flags
	Cluster  kube.Target
	Cloud    cloudconfig.Config
	Election leader.Election
	// Leader is filled by AskLeader.
	Leader Leader

	program cli.Program
	flags   cli.FlagSet
}

// Declare declares these flags, and after those of the cloud the program's own.
// The leader publishes the program's own, so none of them may hold a secret.
func (s *Settings) Declare(flags cli.FlagSet, program cli.Program, own func(cli.FlagSet)) {
	s.program = program
	s.flags = flags
	s.Cloud.Declare(flags)
	flags.Shared(own)
	s.Election.Declare(flags, program)
	s.Flags.Declare(flags, program)
}

// Prepare completes the settings, and returns every fault in them.
func (s *Settings) Prepare() error {
	s.Cluster = s.Flags.Cluster(s.program)
	vm, metadataErr := s.Metadata()
	return errors.Join(s.Check(), metadataErr, s.Cloud.Prepare(vm), s.Election.Prepare())
}

// AskLeader readies the settings for plan and doctor: it reads the leader's Status,
// and takes over each of its settings that was not given here.
func (s *Settings) AskLeader(ctx context.Context) {
	// Only these two commands default to it. A daemon must never start on whichever cluster is current.
	s.Kubeconfig = cmp.Or(s.Kubeconfig, kube.HomeKubeconfig())
	if errors.Join(s.Check(), s.Election.Prepare()) != nil {
		return // Prepare reports it.
	}
	answer := s.Election.Ask(ctx, s.Flags.Cluster(s.program))
	s.Leader = Leader{Program: s.program.Name, State: answer.State, Detail: answer.Detail, Journal: answer.Journal}
	if status := answer.Status; status != nil {
		s.Leader.HasStatus = true
		s.Leader.Warnings = status.Warnings
		s.Leader.Details = status.Details
		s.Leader.Differences = slices.Concat(s.Cloud.AdoptFolders(status.Folders), s.flags.Adopt(status.Settings))
	}
}

// Lead calls serve for each term that this replica wins, until ctx ends, and publishes
// its Status meanwhile. details may be nil, and is called from another goroutine.
func (s *Settings) Lead(ctx context.Context, d daemon.Daemon, folders []string, details func() json.RawMessage, serve func(context.Context, leader.Leadership)) error {
	settings := s.flags.SharedValues()
	status := func() leader.Status {
		status := leader.Status{Settings: settings, Folders: folders, Warnings: d.Reporter.Current()}
		if details != nil {
			status.Details = details()
		}
		return status
	}
	return s.Election.Lead(ctx, d, s.DryRun, status, serve)
}
