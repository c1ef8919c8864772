package leader

import (
	"context"
	"errors"
	"sync"
	"time"

	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

// ErrNotLeading is what a write gets once the Lease may be another's.
var ErrNotLeading = errors.New("this replica no longer leads")

// Fence runs a write only while we lead, and cuts it off when we might not.
type Fence func(ctx context.Context, write func(context.Context) error) error

// Term is one unbroken stretch of leadership.
//
// client-go notices a lost Lease only after failing to renew it for the whole
// deadline, so a leader that was frozen would write on for that long after it
// resumes. A Term instead counts from the last renewal that is known to have landed.
type Term struct {
	end   func()
	lease *leaseLock

	mu sync.Mutex
	// until is zero before the Lease is won.
	until time.Time
}

// Fence runs a write if the Lease is surely ours, and for no longer than that.
func (t *Term) Fence(ctx context.Context, write func(context.Context) error) error {
	until, leading := t.deadline()
	if !leading {
		return ErrNotLeading
	}
	ctx, cancel := context.WithDeadline(ctx, until)
	defer cancel()
	return write(ctx)
}

// IsLeading reports whether the Lease is surely ours. If not, the term ends.
func (t *Term) IsLeading() bool {
	_, leading := t.deadline()
	return leading
}

func (t *Term) deadline() (time.Time, bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	// The monotonic clock stands still while a VM is suspended; the wall clock can be set back.
	if now := time.Now(); now.Before(t.until) && now.Round(0).Before(t.until.Round(0)) {
		return t.until, true
	}
	t.end()
	return time.Time{}, false
}

func (t *Term) renewed(at time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.until = at.Add(renewDeadline)
}

// sawAnother ends the term, if it has begun.
func (t *Term) sawAnother() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.until.IsZero() {
		t.until = time.Time{}
		t.end()
	}
}

// termLock tells a Term what the elector learns of the Lease.
type termLock struct {
	resourcelock.Interface
	term *Term
}

func (l termLock) Get(ctx context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	record, raw, err := l.Interface.Get(ctx)
	if err == nil && record.HolderIdentity != l.Identity() {
		l.term.sawAnother()
	}
	return record, raw, err
}

func (l termLock) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.claim(ctx, record, l.Interface.Create)
}

func (l termLock) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.claim(ctx, record, l.Interface.Update)
}

func (l termLock) claim(ctx context.Context, record resourcelock.LeaderElectionRecord, write func(context.Context, resourcelock.LeaderElectionRecord) error) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	sent := time.Now()
	err := write(ctx, record)
	if err == nil {
		l.term.renewed(sent)
	}
	return err
}
