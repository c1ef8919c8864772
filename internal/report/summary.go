package report

import (
	"fmt"
	"time"

	"github.com/yc-node/yc-node/internal/reason"
)

const (
	// In each window, so many notices of one reason are reported singly. One more
	// sums up the rest.
	summaryWindow     = time.Minute
	warningsPerWindow = 20
	changesPerWindow  = 100
)

// tally counts one reason's notices in the present window.
type tally struct {
	windowStart time.Time
	reported    int
	// leftOut were not reported singly, and wait for a summary. example is the last.
	leftOut      int
	example      reason.Notice
	summarizedAt time.Time
}

// admit reports whether a notice may be reported singly.
func (t *tally) admit(n reason.Notice, limit int, now time.Time) bool {
	if now.Sub(t.windowStart) >= summaryWindow {
		t.windowStart = now
		t.reported = 0
	}
	if t.reported < limit {
		t.reported++
		return true
	}
	t.leftOut++
	t.example = n
	return false
}

// summary returns a notice for those that were left out, at most once a window.
func (t *tally) summary(now time.Time) (reason.Notice, bool) {
	if t.leftOut == 0 || now.Sub(t.summarizedAt) < summaryWindow {
		return reason.Notice{}, false
	}
	summary := t.example
	summary.Message = fmt.Sprintf("This is one of %d like it. The others get no Event. %s", t.leftOut, summary.Message)
	t.leftOut = 0
	t.summarizedAt = now
	return summary, true
}
