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
	// patience is how many times in a row a write is undone before it is a fight.
	patience = 5
	// calm is how long a write must last for the count to start again.
	calm = time.Minute

	firstHold   = 10 * time.Second
	longestHold = 5 * time.Minute
)

// disputes is rule 8's "it does not fight": it tracks recent writes by their
// target, and holds back one that keeps being undone.
type disputes map[string]*dispute

type dispute struct {
	change  plan.ChangeID
	wroteAt time.Time
	// open is set while the write stands undone. undone counts the times in a row.
	open   bool
	undone int
}

func (d *dispute) release() time.Time {
	if d.undone < patience {
		return d.wroteAt
	}
	return d.wroteAt.Add(min(firstHold<<min(d.undone-patience, 8), longestHold))
}

func (ds disputes) wrote(changes []plan.Change, now time.Time) {
	for _, c := range changes {
		if d := ds[c.Target()]; d != nil && d.change == c.ChangeID {
			d.wroteAt, d.open = now, false
		} else {
			ds[c.Target()] = &dispute{change: c.ChangeID, wroteAt: now}
		}
	}
}

// hold takes the changes that are needed now, and returns those to leave out.
func (ds disputes) hold(needed []plan.Change, now time.Time) map[plan.ChangeID]bool {
	isNeeded := make(map[plan.ChangeID]bool, len(needed))
	for _, c := range needed {
		isNeeded[c.ChangeID] = true
	}
	held := map[plan.ChangeID]bool{}
	for target, d := range ds {
		again := isNeeded[d.change]
		if stillUndone := again && d.open; !stillUndone && now.Sub(d.wroteAt) > calm {
			delete(ds, target)
			continue
		}
		if again && !d.open {
			d.undone++
		}
		if d.open = again; again && now.Before(d.release()) {
			held[d.change] = true
		}
	}
	return held
}

func (ds disputes) nextRelease(now time.Time) time.Time {
	var next time.Time
	for _, d := range ds {
		if d.open && d.release().After(now) {
			next = earliest(next, d.release())
		}
	}
	return next
}

func (ds disputes) warnings(node *corev1.Node) []reason.Notice {
	var warnings []reason.Notice
	for _, target := range slices.Sorted(maps.Keys(ds)) {
		if ds[target].undone < patience {
			continue
		}
		cause := "Another controller probably manages it too: find it with `kubectl get node " + node.Name +
			" --show-managed-fields -o yaml`, and leave it to one of the two."
		if ds[target].change.Field == plan.Addresses {
			cause = "The kubelet probably lacks --cloud-provider=external, or a cloud controller manager still runs its node controller."
		}
		warnings = append(warnings, reason.Notice{Reason: reason.WritesUndone, Node: node.Name, UID: node.UID, Message: fmt.Sprintf(
			"The agent's writes to the Node's %s keep being undone, so it now repeats them only rarely. %s", target, cause)})
	}
	return warnings
}
