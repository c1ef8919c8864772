package apply

import (
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/yc-node/yc-node/agent/internal/plan"
	"github.com/yc-node/yc-node/internal/reason"
)

const (
	// maxReverts is how many times in a row a write is undone before the agent backs off.
	maxReverts = 5
	// revertWindow is how long a write must last for the count to start again.
	revertWindow = time.Minute

	firstRevertDelay   = 10 * time.Second
	longestRevertDelay = 5 * time.Minute
)

// revertTracker is rule 8's "it does not fight": it follows recent writes by their
// target, and postpones one that keeps being undone.
type revertTracker map[string]*trackedWrite

type trackedWrite struct {
	change  plan.ChangeID
	wroteAt time.Time
	// isUndone is set until the write is repeated. reverts counts the times in a row.
	isUndone bool
	reverts  int
}

func (w *trackedWrite) retryAt() time.Time {
	if w.reverts < maxReverts {
		return w.wroteAt
	}
	delay := firstRevertDelay << min(w.reverts-maxReverts, 8)
	return w.wroteAt.Add(min(delay, longestRevertDelay))
}

func (t revertTracker) wrote(changes []plan.Change, now time.Time) {
	for _, c := range changes {
		write := &trackedWrite{change: c.ChangeID, wroteAt: now}
		if last := t[c.Target()]; last != nil && last.change == c.ChangeID {
			write.reverts = last.reverts
		}
		t[c.Target()] = write
	}
}

// postpone takes the changes that are needed now, and returns those to leave out.
func (t revertTracker) postpone(changes []plan.Change, now time.Time) (postponed []plan.ChangeID) {
	needed := idsOf(changes)
	for target, write := range t {
		neededAgain := needed[write.change]
		waitingToRepeat := neededAgain && write.isUndone
		if !waitingToRepeat && now.Sub(write.wroteAt) > revertWindow {
			delete(t, target)
			continue
		}
		if neededAgain && !write.isUndone {
			write.reverts++
		}
		write.isUndone = neededAgain
		if neededAgain && now.Before(write.retryAt()) {
			postponed = append(postponed, write.change)
		}
	}
	return postponed
}

func (t revertTracker) nextRetry(now time.Time) time.Time {
	var next time.Time
	for _, write := range t {
		if write.isUndone && write.retryAt().After(now) {
			next = earliest(next, write.retryAt())
		}
	}
	return next
}

func (t revertTracker) warnings(node *corev1.Node) []reason.Notice {
	var warnings []reason.Notice
	for _, target := range slices.Sorted(maps.Keys(t)) {
		if t[target].reverts >= maxReverts {
			warnings = append(warnings, reason.Notice{Reason: reason.WritesUndone, About: reason.Node(node.Name, node.UID), Message: fmt.Sprintf(
				"The agent's writes to the Node's %s keep being undone, so it now repeats them only rarely. %s", target, likelyCause(t[target].change, node))})
		}
	}
	return warnings
}

func likelyCause(change plan.ChangeID, node *corev1.Node) string {
	if change.Field == plan.Addresses {
		return "The kubelet probably lacks --cloud-provider=external, or a cloud controller manager still runs its node controller."
	}
	cause := "Another controller probably manages it too: find it with `kubectl get node " + node.Name +
		" --show-managed-fields -o yaml`, and leave it to one of the two."
	if change.Field == plan.Taint && !change.Remove {
		cause += " If it is a start-up taint that a CNI or a driver removes, move it to the metadata key k8s-node-boot-taints (or bootTaints in the config), " +
			"and name it in cluster-autoscaler's --startup-taint."
	}
	return cause
}
