package verdict

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"
)

const budgetWindow = time.Minute

// Budget is the times of the recent deletions, or of the recent out-of-service
// taints, oldest first.
type Budget []time.Time

// PerMinute returns the budget's size in a cluster of so many Nodes.
func (r Rules) PerMinute(nodes int) int {
	if r.MaxDeletions == nil {
		return max(10, nodes/10)
	}
	// Rounding up keeps a percentage from stopping all pruning in a small cluster.
	limit, _ := intstr.GetScaledValueFromIntOrPercent(r.MaxDeletions, nodes, true) // The flag has checked it.
	return limit
}

// NextRoom returns when there is next room. The window slides, so no 60 seconds
// ever hold more than the limit.
func (b Budget) NextRoom(limit int, now time.Time) time.Time {
	switch {
	case limit == 0:
		return now.Add(budgetWindow)
	case len(b) < limit:
		return time.Time{}
	}
	return b[len(b)-limit].Add(budgetWindow)
}

// Spend returns a copy of the budget with one more action in it.
func (b Budget) Spend(now time.Time) Budget {
	recent := slices.DeleteFunc(slices.Clone(b), func(at time.Time) bool { return now.Sub(at) >= budgetWindow })
	return append(recent, now)
}
