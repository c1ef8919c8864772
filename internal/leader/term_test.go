package leader

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

// slowLease takes a while to answer, and is held by whoever the test says.
type slowLease struct {
	resourcelock.Interface
	holder string
	delay  time.Duration
}

func (*slowLease) Identity() string { return "us" }

func (l *slowLease) Get(context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	return &resourcelock.LeaderElectionRecord{HolderIdentity: l.holder}, nil, nil
}

func (l *slowLease) Update(_ context.Context, record resourcelock.LeaderElectionRecord) error {
	time.Sleep(l.delay)
	l.holder = record.HolderIdentity
	return nil
}

func TestTheFenceCloses(t *testing.T) {
	for name, test := range map[string]struct {
		then func(termLock, *slowLease)
		open bool
	}{
		"not within the deadline": {func(termLock, *slowLease) { time.Sleep(5 * time.Second) }, true},
		// The renewal took 4 s, and others count from when it was sent.
		"at the deadline": {func(termLock, *slowLease) { time.Sleep(6 * time.Second) }, false},
		"on seeing another holder": {func(lock termLock, lease *slowLease) {
			lease.holder = "them"
			_, _, _ = lock.Get(context.Background())
		}, false},
	} {
		synctest.Test(t, func(t *testing.T) {
			ended, lease := false, &slowLease{delay: 4 * time.Second}
			lock := termLock{lease, &Term{end: func() { ended = true }}}
			if err := lock.Update(t.Context(), resourcelock.LeaderElectionRecord{HolderIdentity: "us"}); err != nil {
				t.Fatal(err)
			}
			test.then(lock, lease)
			wrote := false
			err := lock.term.Fence(t.Context(), func(ctx context.Context) error {
				deadline, _ := ctx.Deadline()
				wrote = time.Until(deadline) == time.Second
				return nil
			})
			if wrote != test.open || ended == test.open || errors.Is(err, ErrNotLeading) == test.open {
				t.Errorf("%s: wrote %t, ended %t, error %v", name, wrote, ended, err)
			}
		})
	}
}

func TestReleaseLeavesASuccessorsLeaseAlone(t *testing.T) {
	for holder, want := range map[string]string{"us": "", "them": "them"} {
		lease := &slowLease{holder: holder}
		if err := release(t.Context(), lease); err != nil || lease.holder != want {
			t.Errorf("held by %s: now %q, %v", holder, lease.holder, err)
		}
	}
}
