package plan

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/yc-node/yc-node/internal/reason"
	"github.com/yc-node/yc-node/pkg/keys"
)

// gatesMayBeWaiting is false once this boot's taints are gone: a gate does not close again.
func gatesMayBeWaiting(in Input) bool {
	if !in.Config.Gates.Any() {
		return false
	}
	was := RecordedBoot(in.Node)
	return Uninitialized(in.Node) || was.BootID != in.Settings.BootID || len(was.BootTaints)+len(was.PendingBootTaints) > 0 ||
		Hold(in.Node) == keys.HoldConfigInvalid
}

// reportGates sets the condition that says what the boot taints wait for.
func (d *draft) reportGates(waitingFor, bootTaints []string) {
	status, why, message := corev1.ConditionFalse, reason.GatesPassed, "No boot taint waits for a gate any more."
	switch {
	case d.in.Config.Gates.Any() && len(waitingFor) == 0:
		message = "The boot gates have passed."
	case len(bootTaints) > 0 && len(waitingFor) > 0:
		status, why = corev1.ConditionTrue, reason.GateWaiting
		message = "The boot taints stay, waiting for " + strings.Join(waitingFor, "; ") + "."
	}
	d.condition(keys.ConditionGatesWaiting, status, why, message, "the gates")
}

// WaitingFor returns what each gate that has not passed is waiting for.
func WaitingFor(in Input) []string { return append(unitsAwaited(in), nicsAwaited(in)...) }

// unitsAwaited names no unit whose state could not be read, since that may be active.
func unitsAwaited(in Input) []string {
	if in.Host.UnitsFault != "" {
		return []string{"systemd to answer over D-Bus (" + in.Host.UnitsFault + ")"}
	}
	var waiting []string
	for _, unit := range in.Config.Gates.Units {
		switch in.Host.Units[unit] {
		case UnitActive:
		case UnitInactive:
			waiting = append(waiting, fmt.Sprintf("the unit %s to be active", unit))
		case UnitNotFound:
			waiting = append(waiting, fmt.Sprintf("the unit %s to be active (systemd knows no such unit)", unit))
		}
	}
	return waiting
}

func nicsAwaited(in Input) []string {
	if !in.Config.Gates.NICs {
		return nil
	}
	if in.Host.LinksFault != "" {
		return []string{"netlink to answer (" + in.Host.LinksFault + ")"}
	}
	var waiting []string
	for _, nic := range in.VM.NICs {
		if !slices.ContainsFunc(in.Host.Links, func(link Link) bool {
			return link.Up && (nic.MAC == "" || link.MAC == nic.MAC) && slices.Contains(link.Addresses, nic.IP)
		}) {
			waiting = append(waiting, fmt.Sprintf("the NIC %s to be up with the address %s", nic.MAC, nic.IP))
		}
	}
	return waiting
}
