// Package leader elects one replica of a program, and fences its writes.
package leader

import (
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"time"

	coordinationv1 "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/client-go/util/retry"

	"github.com/yc-node/yc-node/internal/kube"
)

const (
	leaseDuration = 15 * time.Second
	// renewDeadline ends a leader's writes well before another can take over.
	renewDeadline = 10 * time.Second
	retryPeriod   = 2 * time.Second
	callTimeout   = renewDeadline / 2
)

// run stands for election until ctx ends, and calls lead for each term that it
// wins. lead must return when its context ends. The Lease is released on exit.
func (e Election) run(ctx context.Context, client *kube.Client, log *slog.Logger, status func() Status, lead func(context.Context, *Term)) error {
	leases, err := coordinationv1.NewForConfigAndClient(client.Config())
	if err != nil {
		return fmt.Errorf("making a client for Leases: %w", err)
	}
	host, _ := os.Hostname() // It only helps people tell who leads.
	lock := &leaseLock{client: leases.Leases(e.Namespace), name: e.LeaseName, identity: host + "_" + rand.Text()[:8], status: status}
	for ctx.Err() == nil {
		if err := campaign(ctx, lock, lead); err != nil {
			return err
		}
	}
	if err := release(context.WithoutCancel(ctx), lock); err != nil {
		log.Warn("cannot release the leader's Lease; a standby takes over when it expires", "error", err)
	}
	return nil
}

// campaign waits to be elected, and serves one term.
func campaign(ctx context.Context, lock *leaseLock, lead func(context.Context, *Term)) error {
	ctx, end := context.WithCancel(ctx)
	defer end()
	term := &Term{end: end, lease: lock}
	elected := make(chan struct{})
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock:          termLock{lock, term},
		LeaseDuration: leaseDuration, RenewDeadline: renewDeadline, RetryPeriod: retryPeriod,
		Callbacks: leaderelection.LeaderCallbacks{
			OnStartedLeading: func(context.Context) { close(elected) },
			OnStoppedLeading: end,
		},
	})
	if err != nil {
		return fmt.Errorf("setting up leader election: %w", err)
	}
	var electing sync.WaitGroup
	electing.Go(func() { elector.Run(ctx) })
	select {
	case <-elected:
		lead(ctx, term)
	case <-ctx.Done():
	}
	end()
	electing.Wait()
	return nil
}

// release frees the Lease if it is still ours. client-go's ReleaseOnCancel can
// run before the work has stopped, and goes by the holder that it last saw.
func release(ctx context.Context, lock resourcelock.Interface) error {
	ctx, cancel := context.WithTimeout(ctx, retryPeriod)
	defer cancel()
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		record, _, err := lock.Get(ctx)
		switch {
		case kube.IsGone(err):
			return nil
		case err != nil:
			return err
		case record.HolderIdentity != lock.Identity():
			return nil
		}
		record.HolderIdentity = ""
		record.LeaseDurationSeconds = 1
		return lock.Update(ctx, *record)
	})
}
