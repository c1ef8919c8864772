package plan

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/yc-node/yc-node/agent/internal/declare"
	"github.com/yc-node/yc-node/agent/internal/record"
	"github.com/yc-node/yc-node/internal/reason"
	"github.com/yc-node/yc-node/pkg/keys"
)

// bootTaints places the boot taints once a boot, and lifts them when the gates
// pass. It returns the boot and the taints to record.
func (d *draft) bootTaints(was record.Record, permanent wanted) (bootID string, held []string) {
	config := d.in.Config
	// The admission policy lets the agent remove yc-node/ taints, so they suit best.
	want := d.merge(Taint, append(declare.AllowedKeys{keys.Prefix}, d.in.Settings.AllowedKeys...), config.BootTaints)
	maps.DeleteFunc(want.entries, func(id string, _ declare.Entry) bool { return permanent.declares(id) })
	waiting := WaitingFor(d.in)
	passed := config.Gates.Any() && len(waiting) == 0

	candidates := was.BootTaints
	if len(config.BootTaints) > 0 {
		bootID = d.in.Settings.BootID
	}
	if bootID != "" && bootID != was.BootID {
		candidates = slices.Concat(candidates, slices.Sorted(maps.Keys(want.entries)))
		if !passed && booted(d.in, was) && !d.place(want) {
			// Not yet done for this boot, so the next decision tries again.
			bootID, d.incomplete = was.BootID, true
		}
	}
	for _, id := range candidates {
		if !d.has(Taint, id) || permanent.declares(id) || declare.Builtin(parseTaintID(id).Key) {
			continue
		}
		lifted := false
		if !want.declares(id) && !want.unsure[id] {
			lifted = d.edit(optional(remove(Taint, id, "no longer being declared")))
		} else if passed {
			lifted = d.edit(optional(remove(Taint, id, "the gates having passed")))
		}
		if !lifted {
			held = append(held, id)
		}
	}

	switch {
	case passed:
		d.condition(keys.ConditionGatesWaiting, false, reason.GatesPassed, "The boot gates have passed.", "the gates")
	case len(held) > 0 && len(waiting) > 0:
		message := "The boot taints stay, waiting for " + strings.Join(waiting, "; ") + "."
		d.condition(keys.ConditionGatesWaiting, true, reason.GateWaiting, message, "the gates")
	default:
		d.condition(keys.ConditionGatesWaiting, false, reason.GatesPassed, "No boot taint waits for a gate any more.", "the gates")
	}
	return bootID, held
}

func (d *draft) place(want wanted) (all bool) {
	all = true
	for _, id := range slices.Sorted(maps.Keys(want.entries)) {
		entry := want.entries[id]
		all = d.edit(optional(set(Taint, id, entry.Value, entry.Source+", at boot"))) && all
	}
	return all
}

// booted tells a new boot from boot taints that were just configured on a running
// machine, which must not taint a whole working fleet at once.
func booted(in Input, was record.Record) bool {
	reported := in.Node.Status.NodeInfo.BootID
	return was.BootID != "" || Uninitialized(in.Node) || in.Node.Spec.ProviderID == "" || reported != "" && reported != in.Settings.BootID
}

// gatesMayHold is false once this boot's taints are gone: a gate does not close again.
func gatesMayHold(in Input) bool {
	if !in.Config.Gates.Any() {
		return false
	}
	was, _ := record.Parse(in.Node.Annotations[keys.AnnotationManaged])
	return was.BootID != in.Settings.BootID || len(was.BootTaints) > 0
}

// WaitingFor returns what each gate that has not passed is waiting for.
func WaitingFor(in Input) []string {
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
	if in.Host.UnitsFault != "" {
		waiting = append(waiting, "systemd to answer over D-Bus ("+in.Host.UnitsFault+")")
	}
	if !in.Config.Gates.NICs {
		return waiting
	}
	for _, nic := range in.VM.NICs {
		if !slices.ContainsFunc(in.Host.Links, func(link Link) bool {
			return link.Up && (nic.MAC == "" || link.MAC == nic.MAC) && slices.Contains(link.Addresses, nic.IP)
		}) {
			waiting = append(waiting, fmt.Sprintf("the NIC %s to be up with the address %s", nic.MAC, nic.IP))
		}
	}
	if in.Host.LinksFault != "" {
		waiting = append(waiting, "netlink to answer ("+in.Host.LinksFault+")")
	}
	return waiting
}
