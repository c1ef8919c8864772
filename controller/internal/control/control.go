// Package control is what every controller has in common, and the loop that runs them.
package control

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/yc-node/yc-node/controller/internal/fleet"
	"github.com/yc-node/yc-node/internal/reason"
)

// Controller looks after one kind of thing. Only one goroutine calls it.
type Controller interface {
	// Step does what is due, and says how things stand.
	Step(ctx context.Context, view *fleet.View) Result
	// Plan says what Step would do and what waits, by the same rules. It changes nothing.
	Plan(ctx context.Context, view *fleet.View) ([]Row, error)
}

// Env is what every controller is given.
type Env struct {
	// Changed is told each change that was made.
	Changed  func(reason.Notice)
	Now      func() time.Time
	Interval time.Duration
}

// Result is how things stand after a Step.
type Result struct {
	Warnings []reason.Notice
	// Counts has the number of objects in each state, for a metric.
	Counts map[string]int
	// Next, if not zero, is when the next Step is due even if nothing changes.
	Next time.Time
}

// WakeAt asks for a Step no later than a time.
func (r *Result) WakeAt(at time.Time) {
	if !at.IsZero() && (r.Next.IsZero() || at.Before(r.Next)) {
		r.Next = at
	}
}

// Warn adds a Warning, if the notice is one.
func (r *Result) Warn(notice reason.Notice) {
	if notice.Reason != "" {
		r.Warnings = append(r.Warnings, notice)
	}
}

// Row is one line of a plan.
type Row struct {
	About reason.Object
	// Node is set where the row is about another object that belongs to a Node.
	Node string
	// Action is a word for what would happen, such as "approve" or "wait".
	Action  string
	Message string
	// Change is set where the row stands for a write, and Warning where a person is needed.
	Change, Warning reason.Reason
}

// Retry spaces out the tries at something that keeps failing. The zero value is due.
type Retry struct {
	failures int
	// At is when the next try is due.
	At time.Time
}

// longestRetryDelay is the longest that anything waits for another try.
const longestRetryDelay = 5 * time.Minute

// Fail doubles the wait, from first up to 5 minutes.
func (r *Retry) Fail(now time.Time, first time.Duration) {
	delay := min(first, longestRetryDelay) << min(r.failures, 20)
	r.failures++
	r.At = now.Add(min(delay, longestRetryDelay))
}

// Due reports whether it is time for the next try.
func (r Retry) Due(now time.Time) bool { return !now.Before(r.At) }

// Some names the first few of a list, for a message.
func Some(names []string) string {
	const shown = 5
	if len(names) <= shown {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
}

// Sentence ends an error's text with one full stop.
func Sentence(err error) string { return strings.TrimSuffix(err.Error(), ".") + "." }

// WarningRow shows a Warning in a plan.
func WarningRow(warning reason.Notice) Row {
	return Row{About: warning.About, Action: "warn", Message: warning.Message, Warning: warning.Reason}
}
