// Package settings holds what the controller's command line says.
package settings

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/yc-node/yc-node/controller/internal/balancers"
	"github.com/yc-node/yc-node/controller/internal/certificates"
	"github.com/yc-node/yc-node/controller/internal/fleet"
	"github.com/yc-node/yc-node/controller/internal/reboots"
	"github.com/yc-node/yc-node/controller/internal/routes"
	"github.com/yc-node/yc-node/internal/central"
	"github.com/yc-node/yc-node/internal/cli"
)

// The controllers' names.
const (
	Certificates = "kubelet-certificates"
	Preempted    = "preempted"
	Reboots      = "reboots"
	Routes       = "routes"
	Balancers    = "load-balancers"
)

func controllerNames() []string { return []string{Certificates, Preempted, Reboots, Routes, Balancers} }

// Settings are filled by the flags, and completed by Prepare.
type Settings struct {
	central.Settings

	Controllers []string
	Interval    time.Duration
	Fleet       fleet.Options

	Certificates certificates.Rules
	Reboots      reboots.Rules
	Routes       routes.Rules
	Balancers    balancers.Rules

	// text has the flags that Prepare parses.
	text struct {
		vmSelector, ipRanges, days       []string
		hours, zone, protectedNamespaces string
		clusterCIDRs                     []string
		nodeSelector, check              string
	}
}

// Has reports whether a controller is on.
func (s *Settings) Has(name string) bool { return slices.Contains(s.Controllers, name) }

// Declare declares the flags.
func (s *Settings) Declare(flags cli.FlagSet, program cli.Program) {
	s.Settings.Declare(flags, program, s.declareRules)
}

func (s *Settings) declareRules(flags cli.FlagSet) {
	flags.List(&s.Controllers, "controllers", "A `list` of the controllers to run, of: "+strings.Join(controllerNames(), ", ")+". Required.")
	flags.DurationVar(&s.Interval, "interval", 10*time.Second, "How often to read the cloud. Changes in Kubernetes are handled at once.")
	flags.List(&s.text.vmSelector, "vm-selector", "A `list` of key=value cloud labels that mark the cluster's VMs. Default: all VMs.")
	flags.BoolVar(&s.Fleet.TrustEmptyFolder, "trust-empty-folder", false, "Believe the cloud when it lists no VMs at all. For a folder that scales to zero.")

	flags.List(&s.text.ipRanges, "certificate-ip-ranges", "A `list` of CIDRs that a kubelet's certificate may have addresses in, besides its VM's own. For WireGuard and the like.")
	s.declareReboots(flags)
	s.declareNetwork(flags)
}

func (s *Settings) declareReboots(flags cli.FlagSet) {
	rules := &s.Reboots
	rules.MaxUnready = new(intstr.FromInt32(0))
	rules.MaxUnreadyForRepair = new(intstr.FromString("20%"))
	flags.IntVar(&rules.MaxReboots, "max-reboots", 1, "The `number` of Nodes that are drained or rebooting at once.")
	flags.DurationVar(&rules.DrainTimeout, "drain-timeout", 10*time.Minute, "A drain that takes longer is undone, and tried again later.")
	flags.DurationVar(&rules.BootTimeout, "boot-timeout", 10*time.Minute, "A Node that takes longer to come back gets a Warning, and halts the queue.")
	flags.List(&s.text.days, "reboot-days", "A `list` of the days on which planned reboots may start, such as mon-fri,sun. Default: all.")
	flags.Text(&s.text.hours, "reboot-hours", "", "The `hours` in which planned reboots may start, such as 22:00-06:00. Default: all.")
	flags.Text(&s.text.zone, "reboot-time-zone", "UTC", "The time `zone` of those days and hours, such as Europe/Moscow.")
	flags.CountOrPercentage(&rules.MaxUnready, "max-unready",
		"No planned reboot starts while more than this `number` or percentage of other Nodes are NotReady with a running VM.")
	flags.Text(&s.text.protectedNamespaces, "protected-namespaces", "",
		"A label `selector` of the namespaces whose disruption budgets are respected. Elsewhere, a pod that cannot be evicted is deleted. Default: all namespaces.")
	flags.BoolVar(&rules.DeleteEmptyDirData, "delete-emptydir-data", false, "Also drain Nodes whose pods have an emptyDir, and lose its data.")
	flags.DurationVar(&rules.RepairAfter, "repair-after", 0, "Restart a worker's VM, once and with no drain, when it has run with a silent kubelet for this long. Default: off.")
	flags.CountOrPercentage(&rules.MaxUnreadyForRepair, "max-unready-for-repair",
		"No repair starts while more than this `number` or percentage of Nodes are NotReady with a running VM.")
}

// Prepare completes the settings, and returns every fault in them.
func (s *Settings) Prepare() error {
	var rangesErr error
	s.Certificates.AllowedRanges, rangesErr = parseRanges("--certificate-ip-ranges", s.text.ipRanges)
	return errors.Join(
		s.checkControllers(), s.Settings.Prepare(),
		cli.Require(s.Interval > 0, "--interval", "a positive duration, such as 10s"),
		s.parseVMSelector(), rangesErr, s.prepareReboots(), s.prepareRoutes(), s.prepareBalancers(),
	)
}

func (s *Settings) checkControllers() error {
	want := "one or more of " + strings.Join(controllerNames(), ", ")
	faults := []error{cli.Require(len(s.Controllers) > 0, "--controllers", want)}
	for _, name := range s.Controllers {
		faults = append(faults, cli.Require(slices.Contains(controllerNames(), name), "--controllers", fmt.Sprintf("%s, not %.40q", want, name)))
	}
	return errors.Join(faults...)
}

func (s *Settings) parseVMSelector() error {
	s.Fleet.Selector = fleet.Selector{}
	for _, entry := range s.text.vmSelector {
		key, value, hasValue := strings.Cut(entry, "=")
		_, twice := s.Fleet.Selector[key]
		if !hasValue || key == "" || twice || strings.ContainsAny(key+value, "!=") {
			return fmt.Errorf("--vm-selector: want key=value, with each key once, not %.80q", entry)
		}
		s.Fleet.Selector[key] = value
	}
	return nil
}

func parseRanges(flag string, entries []string) ([]netip.Prefix, error) {
	var ranges []netip.Prefix
	for _, entry := range entries {
		prefix, err := netip.ParsePrefix(entry)
		if err != nil {
			return nil, fmt.Errorf("%s: want CIDRs such as 10.0.0.0/16, not %.60q", flag, entry)
		}
		ranges = append(ranges, prefix.Masked())
	}
	return ranges, nil
}

func (s *Settings) prepareReboots() error {
	rules := &s.Reboots
	rules.Namespace = s.Election.Namespace
	var windowErr, selectorErr error
	rules.Window, windowErr = reboots.ParseWindow(s.text.days, s.text.hours, s.text.zone)
	if s.text.protectedNamespaces != "" {
		rules.ProtectedNamespaces, selectorErr = labels.Parse(s.text.protectedNamespaces)
	}
	return errors.Join(
		windowErr,
		cli.Require(selectorErr == nil, "--protected-namespaces", "a label selector, such as tier=production or 'tier notin (test)'"),
		cli.Require(rules.MaxReboots >= 0, "--max-reboots", "0 or more"),
		cli.Require(rules.DrainTimeout > 0, "--drain-timeout", "a positive duration, such as 10m"),
		cli.Require(rules.BootTimeout > 0, "--boot-timeout", "a positive duration, such as 10m"),
		cli.Require(rules.RepairAfter >= 0, "--repair-after", "0s (off) or more"),
	)
}
