package control

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/utils/ptr"

	"github.com/yc-node/yc-node/controller/internal/cloud"
	"github.com/yc-node/yc-node/controller/internal/cluster"
	"github.com/yc-node/yc-node/internal/leader"
	"github.com/yc-node/yc-node/internal/reason"
)

const (
	// defaultMostOperations leaves room for others under the cloud's limit of 15 in a folder.
	defaultMostOperations = 10
	mostClusterWrites     = 50
)

var errUndone = errors.New("the change was taken, but does not show. Check that no other controller, webhook or Terraform manages the same resource")

// ledger has the last write of one controller on each resource, and chooses which to send next.
// Each write runs in a goroutine of its own, so that a slow one delays no other.
type ledger struct {
	env            *Env
	fence          leader.Fence
	mostOperations int
	// wake is signaled when a write ends, or a row must be confirmed.
	wake chan struct{}

	entries map[reason.Object]*entry
	kinds   map[string]*kindState
	// toConfirm has the objects whose Unconfirmed rows have their turn.
	toConfirm map[reason.Object]bool
	sending   sync.WaitGroup
	// following counts the operations that goroutines wait for.
	following atomic.Int64
}

// entry is the write that a resource needs, or last had.
type entry struct {
	write    Write
	identity identity
	row      rowKey
	// queuedAt is its place in line, and wantedAt the last pass that had a row for it.
	queuedAt, wantedAt time.Time

	// flight is nil unless it has been sent, and has not ended.
	flight    *flight
	succeeded bool

	err             error
	failingSince    time.Time
	failedOperation string
	backoff         Backoff
}

// flight is shared with the goroutine that sends.
type flight struct {
	sentAt    time.Time
	operation atomic.Pointer[string]
	result    atomic.Pointer[error]
}

func (e *entry) attempt(err error) Attempt {
	attempt := Attempt{Write: e.write, For: e.row.about, InFlight: e.flight != nil, FailedOperation: e.failedOperation, Err: err}
	if e.flight != nil {
		attempt.Operation = ptr.Deref(e.flight.operation.Load(), "")
	}
	return attempt
}

func newLedger(env *Env, fence leader.Fence, mostOperations int) *ledger {
	return &ledger{
		env: env, fence: fence, mostOperations: cmp.Or(mostOperations, defaultMostOperations), wake: make(chan struct{}, 1),
		entries: map[reason.Object]*entry{}, kinds: map[string]*kindState{},
	}
}

// begin fills in a Moment, and tells each change that was made. A write counts as ended
// only here, before anything is observed, so no decision is made on a reading from before its end.
func (l *ledger) begin(m *Moment, changed func(reason.Notice)) {
	m.toConfirm = l.toConfirm
	m.attempts = map[reason.Object]Attempt{}
	for _, e := range l.entries {
		if e.flight == nil || e.flight.result.Load() == nil {
			continue
		}
		err := *e.flight.result.Load()
		ended := e.attempt(err)
		ended.InFlight = false
		m.Ended = append(m.Ended, ended)
		e.flight = nil
		e.wantedAt = m.Now
		e.queuedAt = m.Now
		e.succeeded = err == nil
		if err != nil {
			e.failedOperation = cmp.Or(ended.Operation, e.failedOperation)
			l.fail(e, err, m.Now)
			continue
		}
		l.kindOf(e).succeeded(e)
		if e.write.Change != "" {
			changed(reason.Notice{Reason: e.write.Change, About: e.row.about, Message: e.write.past()})
		}
	}
	for on, e := range l.entries {
		m.attempts[on] = e.attempt(l.failure(e, m.Now))
	}
}

// apply sends the writes of a decision that are due, those that have waited longest first.
// It returns when the next of the others is due, or zero.
func (l *ledger) apply(ctx context.Context, rows []Row, now time.Time) (next time.Time) {
	wanted, unconfirmed := l.want(rows, now)
	asked := l.toConfirm
	// A write whose turn came in the last pass keeps it, or its new reading would be for nothing.
	placeOf := func(e *entry) time.Time {
		if asked[e.row.about] {
			return time.Time{}
		}
		return e.queuedAt
	}
	slices.SortStableFunc(wanted, func(a, b *entry) int { return placeOf(a).Compare(placeOf(b)) })
	room := l.measureRoom(rows, now)
	l.toConfirm = map[reason.Object]bool{}
	for _, e := range wanted {
		dueAt, mayGo := room.admit(e)
		next = earlier(next, dueAt)
		switch {
		case !mayGo:
		case !unconfirmed[e]:
			l.start(ctx, e, now)
		case asked[e.row.about]:
			// Observe could not confirm it, and must not be asked again without a pause.
			e.backoff = e.backoff.Failed(now, time.Second, l.env.Intervals(3))
			next = earlier(next, e.backoff.At)
		default:
			l.toConfirm[e.row.about] = true
			cluster.Signal(l.wake)
		}
	}
	return next
}

// want gives each resource the first write that a row has for it, and returns those that are not in flight.
func (l *ledger) want(rows []Row, now time.Time) (wanted []*entry, unconfirmed map[*entry]bool) {
	unconfirmed = map[*entry]bool{}
	isWanted := map[reason.Object]bool{}
	for _, row := range rows {
		for _, write := range row.Writes {
			if isWanted[write.On()] {
				continue
			}
			isWanted[write.On()] = true
			e := cmp.Or(l.entries[write.On()], &entry{queuedAt: now})
			l.entries[write.On()] = e
			e.wantedAt = now
			if e.flight == nil {
				l.renew(e, write, row, now)
				wanted = append(wanted, e)
				unconfirmed[e] = row.Unconfirmed
			}
		}
	}
	// A failure is kept for a while, since an object may need no write for a moment between two tries.
	maps.DeleteFunc(l.entries, func(on reason.Object, e *entry) bool {
		isKept := e.err != nil && !e.succeeded && now.Sub(e.wantedAt) < l.env.Intervals(3)
		return !isWanted[on] && e.flight == nil && !isKept
	})
	l.dropIdleHolds()
	return wanted, unconfirmed
}

func (l *ledger) renew(e *entry, write Write, row Row, now time.Time) {
	isSame := e.identity == write.identity() && !row.Unconfirmed
	meaning := meaningOf(e.err)
	wasAboutContent := meaning == cloud.Rejected || meaning == cloud.OverQuota || meaning == cloud.NotFound
	switch {
	case e.succeeded && isSame:
		// It has just ended well, and is wanted again. Sending it at once could go on for ever.
		l.fail(e, errUndone, now)
	case e.succeeded, e.write.Verb != write.Verb && write.Cloud != nil:
		*e = entry{queuedAt: e.queuedAt, wantedAt: now}
	case !isSame && !row.Unconfirmed && wasAboutContent:
		// What was refused has changed, and may be right now.
		e.backoff = Backoff{}
	}
	e.succeeded = false
	e.write = write
	e.row = row.key()
	if !row.Unconfirmed {
		e.identity = write.identity()
	}
}

func (l *ledger) start(ctx context.Context, e *entry, now time.Time) {
	f, write := &flight{sentAt: now}, e.write
	e.flight = f
	l.sending.Go(func() {
		err := l.send(ctx, write, func(operation string) { f.operation.Store(&operation) })
		f.result.Store(&err)
		cluster.Signal(l.wake)
	})
}

// earlier returns the first of two times, where zero means never.
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
