package apply

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"

	"github.com/yc-node/yc-node/agent/internal/plan"
	"github.com/yc-node/yc-node/internal/reason"
	"github.com/yc-node/yc-node/pkg/keys"
)

const (
	// A target may be written freeWrites times at once, and then once a flapInterval.
	freeWrites   = 20
	flapInterval = 5 * time.Second
	// flapWarningLasts keeps the Warning up between two postponed writes.
	flapWarningLasts = time.Minute
)

// flapDamper limits the writes to a target whose source keeps changing. Every
// watcher of Nodes in the cluster pays for each of them.
type flapDamper map[string]*flap

type flap struct {
	writes      *rate.Limiter
	postponedAt time.Time
}

func (d flapDamper) wrote(changes []plan.Change, now time.Time) {
	for _, c := range changes {
		if d[c.Target()] == nil {
			d[c.Target()] = &flap{writes: rate.NewLimiter(rate.Every(flapInterval), freeWrites)}
		}
		d[c.Target()].writes.AllowN(now, 1)
	}
}

// postpone takes the changes that are needed now, and returns those to leave out.
func (d flapDamper) postpone(changes []plan.Change, now time.Time) (postponed []plan.ChangeID) {
	maps.DeleteFunc(d, func(_ string, f *flap) bool { return f.writes.TokensAt(now) >= freeWrites })
	for _, c := range changes {
		// The record must go with whichever change it records.
		if c.Importance == plan.Urgent || c.Key == keys.AnnotationManaged {
			continue
		}
		if f := d[c.Target()]; f != nil && f.writes.TokensAt(now) < 1 {
			f.postponedAt = now
			postponed = append(postponed, c.ChangeID)
		}
	}
	return postponed
}

func (d flapDamper) nextWrite(now time.Time) time.Time {
	var next time.Time
	for _, f := range d {
		if lacking := 1 - f.writes.TokensAt(now); lacking > 0 {
			next = earliest(next, now.Add(time.Duration(lacking*float64(flapInterval))+time.Millisecond))
		}
	}
	return next
}

func (d flapDamper) warnings(node *corev1.Node, now time.Time) []reason.Notice {
	var warnings []reason.Notice
	for _, target := range slices.Sorted(maps.Keys(d)) {
		if now.Sub(d[target].postponedAt) < flapWarningLasts {
			warnings = append(warnings, reason.Notice{Reason: reason.ValueFlapping, About: reason.Node(node.Name, node.UID), Message: fmt.Sprintf(
				"The source of the Node's %s keeps changing, so the agent writes its latest value at most every %s. Find what changes the VM or the config file.",
				target, flapInterval)})
		}
	}
	return warnings
}
