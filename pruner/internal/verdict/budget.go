package verdict

import (
	"slices"
	"time"
)

const budgetWindow = time.Minute

// Budget is the times at which one leader has lately acted on one charge.
type Budget []time.Time

// PerMinute returns the budget's size in a cluster of so many Nodes.
func (r Rules) PerMinute(nodes int) int {
	if r.MaxDeletions != nil {
		return *r.MaxDeletions
	}
	return max(10, nodes/10)
}

// Free returns when there is next room. The window slides, so no 60 seconds ever
// hold more than the limit.
func (b Budget) Free(limit int, now time.Time) time.Time {
	switch {
	case limit == 0:
		return now.Add(budgetWindow)
	case len(b) < limit:
		return time.Time{}
	}
	return b[len(b)-limit].Add(budgetWindow)
}

// Spend returns the budget with one more action in it.
func (b Budget) Spend(now time.Time) Budget {
	return append(slices.DeleteFunc(b, func(at time.Time) bool { return now.Sub(at) >= budgetWindow }), now)
}
