// Package journal is what one leader leaves to the next: the budgets that it has
// spent, and the deletions whose outcome it does not know.
package journal

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/yc-node/yc-node/internal/reason"
	"github.com/yc-node/yc-node/pruner/internal/verdict"
)

const (
	// version is the format that this release writes. Every later release must read it.
	version = 1
	// maxUnconfirmed keeps the text small while every deletion fails. The oldest go first.
	maxUnconfirmed = 100
	// maxPerSecond is more than any leader can write, and bounds what a text can ask us to allocate.
	maxPerSecond = 1000
)

// Journal is a value: its methods return a changed copy.
type Journal struct {
	deletions, outOfService verdict.Budget
	Unconfirmed             []Deletion
}

// Deletion is one that was sent, or was about to be.
type Deletion struct {
	Node string    `json:"node"`
	UID  types.UID `json:"uid"`
	VM   string    `json:"vm,omitempty"`
	At   time.Time `json:"at"`
}

// Notice words a deletion whose Node has gone though no reply came.
func (d Deletion) Notice() reason.Notice {
	why := "no VM matched it"
	if d.VM != "" {
		why = "the VM " + d.VM + " is gone"
	}
	return reason.Notice{Reason: reason.NodeDeleted, About: reason.Node(d.Node, d.UID), Message: fmt.Sprintf(
		"The Node is gone. The pruner tried to delete it at %s, since %s and its kubelet was silent, but did not see the API server's reply.",
		d.At.UTC().Format(time.RFC3339), why)}
}

// Budget returns the budget that acting on a state spends.
func (j Journal) Budget(state verdict.VMState) verdict.Budget {
	if state == verdict.Stopped {
		return j.outOfService
	}
	return j.deletions
}

// WithOutOfService adds an out-of-service taint.
func (j Journal) WithOutOfService(now time.Time) Journal {
	j.outOfService = j.outOfService.Spend(now)
	return j
}

// WithDeletion adds a deletion, as unconfirmed.
func (j Journal) WithDeletion(deletion Deletion) Journal {
	j = j.Confirm(deletion.UID)
	j.deletions = j.deletions.Spend(deletion.At)
	j.Unconfirmed = append(j.Unconfirmed, deletion)
	j.Unconfirmed = j.Unconfirmed[max(len(j.Unconfirmed)-maxUnconfirmed, 0):]
	return j
}

// Confirm drops a Node's deletion from the unconfirmed ones. It stays in the budget.
func (j Journal) Confirm(uid types.UID) Journal {
	j.Unconfirmed = slices.DeleteFunc(slices.Clone(j.Unconfirmed), func(d Deletion) bool { return d.UID == uid })
	return j
}

// stored counts the writes of each Unix second, so a budget of any size fits.
type stored struct {
	Version      int           `json:"version"`
	Deletions    map[int64]int `json:"deletions,omitempty"`
	OutOfService map[int64]int `json:"outOfService,omitempty"`
	Unconfirmed  []Deletion    `json:"unconfirmed,omitempty"`
}

// String returns the text that Parse reads.
func (j Journal) String() string {
	text, _ := json.Marshal(stored{version, countBySecond(j.deletions), countBySecond(j.outOfService), j.Unconfirmed}) // These always encode.
	return string(text)
}

// Parse reads the last leader's text. An empty one is an empty Journal.
func Parse(text string, now time.Time) (Journal, error) {
	if text == "" {
		return Journal{}, nil
	}
	var s stored
	err := json.Unmarshal([]byte(text), &s)
	switch {
	case s.Version > version:
		return Journal{}, fmt.Errorf("it has format version %d, from a later release", s.Version)
	case err != nil || s.Version != version:
		return Journal{}, errors.New("it is not the JSON that the pruner writes")
	}
	return Journal{budgetOf(s.Deletions, now), budgetOf(s.OutOfService, now), s.Unconfirmed}, nil
}

// countBySecond rounds up, so that no write leaves the budget early.
func countBySecond(budget verdict.Budget) map[int64]int {
	counts := map[int64]int{}
	for _, at := range budget {
		counts[at.Add(time.Second-1).Unix()]++
	}
	return counts
}

func budgetOf(counts map[int64]int, now time.Time) verdict.Budget {
	var budget verdict.Budget
	for _, second := range slices.Sorted(maps.Keys(counts)) {
		at := time.Unix(second, 0)
		if at.After(now) {
			// The last leader's clock was ahead. That must not stop pruning for more than a minute.
			at = now
		}
		for range min(counts[second], maxPerSecond) {
			budget = append(budget, at)
		}
	}
	return budget
}
