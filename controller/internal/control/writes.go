package control

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/yc-node/yc-node/controller/internal/cloud"
	"github.com/yc-node/yc-node/internal/reason"
)

const (
	// mostWritesAtOnce leaves room for others under the cloud's limit of 15 operations in a folder.
	mostWritesAtOnce = 10
	// An operation is looked at after a tenth of the time that it has taken, within these bounds.
	shortestPoll, longestPoll = 50 * time.Millisecond, 2 * time.Second
	// longestWaitInIntervals bounds the backoff, and how long a write meets others before that is a failure.
	longestWaitInIntervals = 12
)

var errUndone = errors.New("the cloud took this change, but does not show it. Check that no other controller, or Terraform, manages the same resource")

// OperationReader reads the cloud's operations.
type OperationReader interface {
	Operation(ctx context.Context, id, role string) (cloud.Operation, error)
}

// Write is one change to one resource of the cloud.
type Write struct {
	Resource, Role string
	// Notice is told once it is made. Its message tells this write from the resource's others.
	Notice reason.Notice
	Send   func(ctx context.Context, key string) (cloud.Operation, error)
	// Ended, if not nil, is told the result.
	Ended func(error)
}

// Writes keeps at most one write in flight for each resource, and follows its
// operation without blocking, so that a slow one delays no other.
type Writes struct {
	Env
	Cloud OperationReader

	byResource map[string]*attempt
	mustRead   bool
}

// attempt is a resource's last write.
type attempt struct {
	Write
	// operation is empty once it has ended.
	operation                    string
	firstTriedAt, sentAt, pollAt time.Time
	err                          error
	retry                        Retry
	// isWanted is true while each Step asks for it.
	isWanted bool
}

// Poll begins a Step. It reports whether a write has ended since the last, well or
// not, after which the cloud must be read again.
func (w *Writes) Poll(ctx context.Context) (mustRead bool) {
	for _, resource := range slices.Sorted(maps.Keys(w.byResource)) {
		a := w.byResource[resource]
		a.isWanted = false
		if a.operation == "" || w.Now().Before(a.pollAt) {
			continue
		}
		operation, err := w.Cloud.Operation(ctx, a.operation, a.Role)
		switch {
		case cloud.WasRefused(err):
			w.end(a, fmt.Errorf("reading the operation %s: %w", a.operation, err))
		case err == nil && operation.Done:
			w.end(a, operation.Err)
		default:
			a.pollAt = w.Now().Add(min(max(w.Now().Sub(a.sentAt)/10, shortestPoll), longestPoll))
		}
	}
	mustRead = w.mustRead
	w.mustRead = false
	return mustRead
}

// InFlight reports whether a resource's write has been sent, and has not ended.
func (w *Writes) InFlight(resource string) bool {
	a := w.byResource[resource]
	return a != nil && a.operation != ""
}

// Ask says that a write is wanted, and reports whether it may be sent now.
func (w *Writes) Ask(write Write) bool {
	a := w.byResource[write.Resource]
	if a == nil || a.Notice.Message != write.Notice.Message {
		return !w.InFlight(write.Resource) && w.countInFlight() < mostWritesAtOnce
	}
	a.isWanted = true
	if a.operation == "" && a.err == nil {
		// It has just ended well, and is wanted again. Sending it at once could go on for ever.
		w.fail(a, errUndone)
	}
	return a.operation == "" && a.retry.Due(w.Now()) && w.countInFlight() < mostWritesAtOnce
}

// Try sends a write, if Ask allows it.
func (w *Writes) Try(ctx context.Context, write Write) {
	if !w.Ask(write) {
		return
	}
	a := w.byResource[write.Resource]
	if a == nil || a.Notice.Message != write.Notice.Message {
		a = &attempt{firstTriedAt: w.Now(), isWanted: true}
	}
	if w.byResource == nil {
		w.byResource = map[string]*attempt{}
	}
	w.byResource[write.Resource] = a
	a.Write = write

	// A key is never used again, since it would return even a failed operation. What
	// keeps a write from being repeated is that the cloud is read after any error.
	operation, err := write.Send(ctx, uuid.NewString())
	if err != nil {
		w.end(a, err)
		return
	}
	a.operation = operation.ID
	a.sentAt = w.Now()
	a.pollAt = w.Now().Add(shortestPoll)
}

func (w *Writes) end(a *attempt, err error) {
	a.operation = ""
	a.err = nil
	w.mustRead = true
	if err == nil {
		w.Changed(a.Notice)
	} else {
		w.fail(a, err)
	}
	if a.Ended != nil {
		a.Ended(err)
	}
}

func (w *Writes) fail(a *attempt, err error) {
	a.err = err
	a.retry.Fail(w.Now(), min(w.Interval, time.Second))
	longest := longestWaitInIntervals * w.Interval
	if cloud.IsContended(err) {
		longest = w.Interval
	}
	if latest := w.Now().Add(longest); a.retry.At.After(latest) {
		a.retry.At = latest
	}
}

func (w *Writes) countInFlight() int {
	count := 0
	for _, a := range w.byResource {
		if a.operation != "" {
			count++
		}
	}
	return count
}

// Failure returns why the write that a resource still needs has failed, or nil.
// Meeting another write is no failure, unless it lasts.
func (w *Writes) Failure(resource string) error {
	a := w.byResource[resource]
	if a == nil || !a.isWanted && a.operation == "" {
		return nil
	}
	if cloud.IsContended(a.err) && w.Now().Sub(a.firstTriedAt) < longestWaitInIntervals*w.Interval {
		return nil
	}
	return a.err
}

// Finish ends a Step. It forgets what is no longer wanted, and asks for the next Step in time.
func (w *Writes) Finish(result *Result) {
	if w.mustRead {
		result.WakeAt(w.Now())
	}
	for resource, a := range w.byResource {
		switch {
		case a.operation != "":
			result.WakeAt(a.pollAt)
		case !a.isWanted:
			delete(w.byResource, resource)
		case !a.retry.Due(w.Now()):
			result.WakeAt(a.retry.At)
		}
	}
}
