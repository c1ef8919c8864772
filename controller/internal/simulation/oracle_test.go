package simulation

import (
	"encoding/json"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/yc-node/yc-node/controller/internal/cloud"
	"github.com/yc-node/yc-node/internal/kube"
	"github.com/yc-node/yc-node/pkg/inventory"
)

// The checks here restate docs/reboots.md and docs/preempted.md from the truth, with
// none of the controllers' logic.

func (w *world) require(ok bool, m *machine, broken string) {
	if !ok {
		w.Fatalf("at %s, on %s: %s\nthe record: %s", w.now.Format(time.TimeOnly), m.node.Name, broken, w.record)
	}
}

func (w *world) count(is func(*machine) bool) int {
	count := 0
	for _, m := range w.machines {
		if is(m) {
			count++
		}
	}
	return count
}

type recorded struct{ Node, Cause string }

func underWay(text string) []recorded {
	var record struct{ Reboots []recorded }
	_ = json.Unmarshal([]byte(text), &record)
	return record.Reboots
}

func (w *world) causeOf(m *machine) string {
	for _, reboot := range underWay(w.record) {
		if reboot.Node == m.node.Name {
			return reboot.Cause
		}
	}
	return ""
}

// isUnready goes by the listing, which is all that the controller can know of a VM's status.
func (w *world) isUnready(m *machine) bool {
	listed := w.inventory.ByID(m.vm.ID)
	return !m.isReady() && listed != nil && listed.Status == inventory.Running
}

// checkRecord holds each reboot that begins to the rule of room.
func (w *world) checkRecord(text string) {
	reboots := underWay(text)
	planned := slices.DeleteFunc(slices.Clone(reboots), func(r recorded) bool { return r.Cause == "repair" })
	for _, reboot := range reboots {
		m := w.find(reboot.Node)
		if m == nil || w.causeOf(m) != "" {
			continue
		}
		w.require(!w.paused && m.tied, m, "a reboot began in a pause, or with no tie")
		if reboot.Cause == "repair" {
			w.require(!m.silentSince.IsZero() && w.now.Sub(m.silentSince) >= w.rules.RepairAfter, m, "it has not run with a silent kubelet for long enough")
			w.require(len(reboots)-len(planned) == 1, m, "two repairs are under way")
			unready := w.count(func(other *machine) bool {
				return w.isUnready(other) && (w.causeOf(other) == "" || w.causeOf(other) == "repair")
			})
			w.require(unready <= w.rules.MaxUnreadyForRepair.IntValue(), m, "a repair began with too many Nodes NotReady")
			continue
		}
		w.require(len(planned) <= w.rules.MaxReboots && w.now.Hour() < w.windowClosesAt, m, "a reboot began past --max-reboots, or outside the window")
		hasControlPlane := slices.ContainsFunc(planned, func(r recorded) bool { return w.find(r.Node) != nil && w.find(r.Node).controlPlane })
		w.require(!hasControlPlane || len(planned) == 1, m, "a control-plane Node does not go alone")
		unready := w.count(func(other *machine) bool { return other != m && w.isUnready(other) && w.causeOf(other) == "" })
		w.require(unready <= w.rules.MaxUnready.IntValue(), m, "a reboot began with too many Nodes NotReady")
		cannotMove := slices.ContainsFunc(m.pods, func(p *pod) bool {
			return p.DeletionTimestamp == nil && !p.isDaemon() && (p.mustStay || p.budget && (w.rules.ProtectedNamespaces == nil || p.Namespace != "test"))
		})
		w.require(!cannotMove, m, "a drain began that a pod blocks")
	}
}

func (p *pod) isDaemon() bool {
	return len(p.OwnerReferences) > 0 && p.OwnerReferences[0].Kind == "DaemonSet"
}

func (w *world) checkPatch(m *machine, patch kube.NodePatch) {
	w.require(w.causeOf(m) != "", m, "the Node was changed with no record")
	if patch.Unschedulable != nil {
		w.require(*patch.Unschedulable || !m.cordonedByAPerson, m, "a person's cordon was lifted")
		m.cordonedByUs = *patch.Unschedulable
		w.require(w.count(func(other *machine) bool { return other.cordonedByUs }) <= w.rules.MaxReboots, m, "too many Nodes are cordoned")
	}
	if value, touched := patch.Labels[corev1.LabelNodeExcludeBalancers]; touched && value == nil {
		w.require(m.node.Labels[corev1.LabelNodeExcludeBalancers] != "theirs", m, "a person's label was removed")
	} else if touched {
		targets := w.count(func(other *machine) bool {
			return other.isReady() && other.node.Labels[corev1.LabelNodeExcludeBalancers] == "" && other != m
		})
		w.require(targets > 0, m, "the last target was labeled out")
	}
	if _, removed := patch.Annotations["yc-node/reboot"]; removed {
		w.require(m.isReady() && !m.rebooting, m, "its request was removed before it was back")
	}
}

func (w *world) checkRestart(m *machine) {
	w.require(!w.paused && m.tied, m, "it was restarted in a pause, or with no tie")
	if w.causeOf(m) == "repair" {
		w.require(w.rules.RepairAfter > 0 && !m.controlPlane && !m.inGroup && !m.has("yc-node/protect"), m, "it may not be repaired")
		w.require(!m.silentSince.IsZero() && !m.repaired, m, "it needs no repair, or has had its one")
		return
	}
	w.require(w.causeOf(m) != "" && m.requests > 0, m, "it was restarted with no request left, or with no record")
	w.require(m.node.Spec.Unschedulable, m, "it was restarted with no cordon")
	hasPods := slices.ContainsFunc(m.pods, func(p *pod) bool { return !p.isDaemon() && p.DeletionTimestamp == nil })
	w.require(!hasPods, m, "it was restarted with pods on it")
	otherIsDown := w.count(func(other *machine) bool { return other != m && other.controlPlane && !other.isReady() }) > 0
	w.require(!m.controlPlane || !otherIsDown, m, "it was restarted while another control-plane Node is down")
}

func (w *world) countRestart(m *machine) {
	w.totals.restarts++
	if w.causeOf(m) == "repair" {
		m.repaired = true
		return
	}
	m.requests = 0
	m.rebooting = true
	// One whose request was withdrawn has been given up, and frees its place after --boot-timeout.
	down := w.count(func(other *machine) bool { return other.rebooting && (w.causeOf(other) != "" || !other.gaveUp) })
	w.require(down <= w.rules.MaxReboots, m, "too many Nodes are down by our doing")
}

func (w *world) checkStart(m *machine) {
	w.require(m.stoppedBy == cloud.Preemption && m.vm.Preemptible, m, "it was started, and not preempted")
	w.require(m.tied && !m.inGroup && !m.has("yc-node/protect") && !w.paused, m, "it may not be started")
	if len(m.node.Spec.Taints) > 0 {
		hasPods := slices.ContainsFunc(m.pods, func(p *pod) bool { return !p.isDaemon() })
		w.require(!hasPods && !w.now.Before(m.detachesAt), m, "it was started before its pods and volumes had left")
	}
	starting := w.count(func(other *machine) bool { return other.vm.Status == inventory.Provisioning })
	w.require(starting < 5, m, "more than 5 starts are under way")
}

// owed returns a machine for which the controllers still owe a start or a reboot, or nil.
func (w *world) owed() *machine {
	for _, m := range w.machines {
		owesStart := m.vm.Status != inventory.Running && m.stoppedBy == cloud.Preemption && m.vm.Preemptible && m.tied && !m.inGroup && !m.has("yc-node/protect")
		controlPlaneIsDown := m.controlPlane && w.count(func(other *machine) bool { return other.controlPlane && !other.isReady() }) > 0
		owesReboot := m.has("yc-node/reboot") && m.tied && m.vm.Status == inventory.Running && !controlPlaneIsDown && w.now.Hour() < w.windowClosesAt &&
			!slices.ContainsFunc(m.pods, func(p *pod) bool { return p.mustStay && !p.isDaemon() })
		if owesStart || owesReboot || w.causeOf(m) != "" && m.vm.Status == inventory.Running && !controlPlaneIsDown {
			return m
		}
	}
	return nil
}
