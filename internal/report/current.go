package report

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/yc-node/yc-node/internal/reason"
)

// maxExamples keeps a Current small, however many objects it is about.
const maxExamples = 5

// Current is the Warnings of one reason that hold now. Its Count is the value of
// the gauge that the alerts read.
type Current struct {
	Reason reason.Reason `json:"reason"`
	Count  int           `json:"count"`
	// Since is when the count last rose from 0.
	Since    time.Time `json:"since"`
	Examples []Example `json:"examples"`
}

// Example is one of those Warnings.
type Example struct {
	// Object is spelled as kubectl does, such as node/worker-1. It may be empty.
	Object  string `json:"object,omitempty"`
	Message string `json:"message"`
}

// Current returns the Warnings that hold now, by reason.
func (r *Reporter) Current() []Current {
	r.mu.Lock()
	defer r.mu.Unlock()
	byReason := map[reason.Reason]Current{}
	for _, source := range slices.Sorted(maps.Keys(r.standingBySource)) {
		for _, n := range r.standingBySource[source] {
			current := byReason[n.Reason]
			current.Reason = n.Reason
			current.Since = r.standingSince[n.Reason].UTC().Truncate(time.Second)
			current.Count++
			if len(current.Examples) < maxExamples {
				current.Examples = append(current.Examples, exampleOf(n))
			}
			byReason[n.Reason] = current
		}
	}
	return slices.SortedFunc(maps.Values(byReason), func(a, b Current) int { return cmp.Compare(a.Reason, b.Reason) })
}

func exampleOf(n reason.Notice) Example {
	example := Example{Message: Shorten(n.Message)}
	if n.About.Name != "" {
		example.Object = path.Join(strings.ToLower(n.About.Kind), n.About.Namespace, n.About.Name)
	}
	return example
}
