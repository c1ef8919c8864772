// Package settings holds what the pruner's command line says.
package settings

import (
	"errors"
	"time"

	"github.com/yc-node/yc-node/internal/central"
	"github.com/yc-node/yc-node/internal/cli"
	"github.com/yc-node/yc-node/pruner/internal/verdict"
)

// Settings are filled by the flags, and completed by Prepare.
type Settings struct {
	central.Settings
	Rules verdict.Rules
}

// Declare declares the flags.
func (s *Settings) Declare(flags cli.FlagSet, program cli.Program) {
	s.Settings.Declare(flags, program, s.declareRules)
}

func (s *Settings) declareRules(flags cli.FlagSet) {
	rules := &s.Rules
	flags.DurationVar(&rules.Interval, "interval", 10*time.Second, "How often to list the VMs.")
	flags.DurationVar(&rules.GracePeriod, "grace-period", 30*time.Second, "How long a VM must be missing, and its kubelet silent, before its Node is deleted.")
	flags.DurationVar(&rules.MinNodeAge, "min-node-age", 2*time.Minute, "Never delete a Node that is younger than this.")
	flags.CountOrPercentage(&rules.MaxDeletions, "max-deletions",
		"Delete at most this `number` of Nodes a minute, or a percentage such as 5%. Out-of-service taints have the same limit. Default: the larger of 10 and 10%.")
	flags.BoolVar(&rules.TrustEmptyFolder, "trust-empty-folder", false, "Believe the cloud when it lists no VMs at all. For a folder that scales to zero.")
	flags.DurationVar(&rules.OutOfServiceAfter, "out-of-service-after", 0,
		"Add the out-of-service taint once a VM has been stopped, and its kubelet silent, for this long. Default: off.")
	flags.DurationVar(&rules.UninitializedWarningAfter, "uninitialized-warning-after", 5*time.Minute,
		"Warn when a Node stays uninitialized for this long, or is Ready for as long in a boot that its agent has not recorded.")
	flags.DurationVar(&rules.PruneUninitializedAfter, "prune-uninitialized-after", 0,
		"Delete a Node with no providerID that has been uninitialized and silent for this long, if no VM has its name or address. Default: off.")
}

// Prepare completes the settings, and returns every fault in them.
func (s *Settings) Prepare() error {
	rules := s.Rules
	return errors.Join(
		s.Settings.Prepare(),
		cli.Require(rules.Interval > 0, "--interval", "a positive duration, such as 10s"),
		cli.Require(rules.GracePeriod > 0, "--grace-period", "a positive duration, such as 30s"),
		cli.Require(rules.MinNodeAge >= 0, "--min-node-age", "0s or more"),
		cli.Require(rules.OutOfServiceAfter >= 0, "--out-of-service-after", "0s (off) or more"),
		cli.Require(rules.PruneUninitializedAfter >= 0, "--prune-uninitialized-after", "0s (off) or more"),
		cli.Require(rules.UninitializedWarningAfter > 0, "--uninitialized-warning-after", "a positive duration, such as 5m"),
	)
}
