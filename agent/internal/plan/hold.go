package plan

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/yc-node/yc-node/internal/managed"
	"github.com/yc-node/yc-node/pkg/keys"
)

// The hold is a taint of the agent's own. The boot taints themselves would not do at a
// shutdown: the controller that they wait for would remove them again in the old boot.
const holdID = keys.TaintHold + ":" + string(corev1.TaintEffectNoSchedule)

// kubeletShuttingDown is in the Ready condition during a graceful node shutdown.
const kubeletShuttingDown = "node is shutting down"

// Hold returns the value of a Node's hold, or "" if it has none.
func Hold(node *corev1.Node) string {
	if i := taintIndex(node.Spec.Taints, holdID); i >= 0 {
		return node.Spec.Taints[i].Value
	}
	return ""
}

// ConfigWasLost is true for a blank file on a Node that had boot taints which only that file can have declared.
func ConfigWasLost(in Input) bool {
	return in.Config.Blank && in.VM.NodeBootTaints == "" && RecordedBoot(in.Node).BootID != ""
}

// ShuttingDown reports whether systemd or the kubelet says that this boot is ending.
func ShuttingDown(in Input) bool {
	if in.Host.ShuttingDown {
		return true
	}
	// An agent that starts during a shutdown must not let go before systemd has answered.
	if in.Host.ShutdownUnasked && Hold(in.Node) == keys.HoldShuttingDown && RecordedBoot(in.Node).BootID == in.Settings.BootID {
		return true
	}
	// After a reboot the condition is still the last boot's.
	return in.Node.Status.NodeInfo.BootID == in.Settings.BootID &&
		slices.ContainsFunc(in.Node.Status.Conditions, func(c corev1.NodeCondition) bool {
			return c.Type == corev1.NodeReady && c.Status == corev1.ConditionFalse && strings.Contains(c.Message, kubeletShuttingDown)
		})
}

// wantedHold returns why pods must be kept off a Node that lacks some of its boot taints, or "".
func (d *draft) wantedHold(was, now managed.Boot, want wanted, gatesPassed bool) string {
	held := Hold(d.in.Node)
	// A mistake that is made on a running machine waits for its next boot.
	isBooting := held != "" || needsBootTaints(d.in, was)
	switch {
	case now.BootID == "":
		return ""
	case ShuttingDown(d.in):
		return keys.HoldShuttingDown
	case Uninitialized(d.in.Node), gatesPassed, !isBooting:
		return ""
	case want.sourceUnreadable, now.BootID != d.in.Settings.BootID:
		return keys.HoldConfigInvalid
	case len(now.PendingBootTaints) > 0:
		return keys.HoldTaintRefused
	}
	return ""
}

// withoutConfig stands in for declarations while the config file is not known. What was
// declared stays as it is, and a Node that has just joined or booted takes no pod.
func (d *draft) withoutConfig(was managed.Boot) {
	d.incomplete = true
	switch {
	case Uninitialized(d.in.Node):
	case Hold(d.in.Node) == keys.HoldConfigInvalid, needsBootTaints(d.in, was):
		d.setHold(keys.HoldConfigInvalid)
	case ShuttingDown(d.in):
		d.setHold(keys.HoldShuttingDown)
	case Hold(d.in.Node) == keys.HoldShuttingDown:
		d.setHold("") // The shutdown was called off.
	}
}

func (d *draft) setHold(why string) {
	switch why {
	case "":
		d.edit(refusable(remove(Taint, holdID, "this boot's taints, which are in place or not needed")))
	case keys.HoldShuttingDown:
		d.edit(refusable(set(Taint, holdID, why, "the machine's shutdown")))
	default:
		d.edit(refusable(set(Taint, holdID, why, "boot taints that cannot be placed")))
	}
}
