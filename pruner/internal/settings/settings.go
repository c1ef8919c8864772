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
	flags.DurationVar(&rules.Interval, "interval", 10*time.Second, "Time between listings.")
	flags.DurationVar(&rules.GracePeriod, "grace-period", 30*time.Second, "How long a VM must be missing, and its kubelet silent, before its Node is deleted.")
	flags.DurationVar(&rules.MinNodeAge, "min-node-age", 2*time.Minute, "A younger Node is never deleted.")
	flags.CountOrPercentage(&rules.MaxDeletions, "max-deletions",
		"The `number` of deletions a minute, and of out-of-service taints, or a percentage of Nodes such as 5%. Default: the larger of 10 and 10%.")
	flags.BoolVar(&rules.TrustEmptyFolder, "trust-empty-folder", false, "Trust an empty listing, for a folder that scales to no VMs.")
	flags.DurationVar(&rules.OutOfServiceAfter, "out-of-service-after", 0,
		"Add the out-of-service taint once a VM has been STOPPED, and its kubelet silent, this long. Default: off.")
	flags.DurationVar(&rules.UninitializedWarningAfter, "uninitialized-warning-after", 5*time.Minute, "Warn of a Node that stays uninitialized this long.")
	flags.DurationVar(&rules.PruneUninitializedAfter, "prune-uninitialized-after", 0,
		"Delete a Node with no providerID that has been uninitialized and silent this long, if no VM fits its name or address. Default: off.")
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
