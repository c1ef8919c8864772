package control

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/yc-node/yc-node/controller/internal/cloud"
	"github.com/yc-node/yc-node/internal/kube"
)

// shortestPoll is the least time between two looks at operations, which share it however many there are.
const shortestPoll = 100 * time.Millisecond

// send is the one place that writes. It returns when the write has ended, and tells
// accepted the ID of its operation meanwhile.
func (l *ledger) send(ctx context.Context, write Write, accepted func(operation string)) error {
	if write.Requires != nil {
		if err := write.Requires.Check(ctx, l.env.Cluster); err != nil {
			return err
		}
	}
	if write.Cluster != nil {
		return l.fence(ctx, func(ctx context.Context) error { return write.Cluster.Send(ctx, l.env.Cluster) })
	}
	operation, err := write.Cloud.Send(ctx, l.env.Cloud)
	if err != nil {
		return err
	}
	accepted(operation.ID)
	return l.follow(ctx, operation, write.Cloud.Role())
}

// follow looks at an operation after each tenth of the time that it has taken. An
// error can be set before the end, and until then the resource is busy.
func (l *ledger) follow(ctx context.Context, operation cloud.Operation, role string) error {
	began := time.Now()
	l.following.Add(1)
	defer l.following.Add(-1)
	for !operation.Done {
		shortest := time.Duration(l.following.Load()) * shortestPoll
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(min(max(shortest, time.Since(began)/10), l.env.Intervals(1))):
		}
		read, err := l.env.Cloud.Operation(ctx, operation.ID, role)
		if err == nil {
			operation = read
		}
		if meaning := cloud.MeaningOf(err); meaning == cloud.Denied || meaning == cloud.NotFound {
			// Not wrapped, since this error says nothing of the write itself.
			return fmt.Errorf("its operation %s cannot be read: %s", operation.ID, err.Error())
		}
	}
	return operation.Err
}

// meaningOf gives an error of Kubernetes the meaning that the same from the cloud would have.
func meaningOf(err error) cloud.Meaning {
	if errors.Is(err, errUndone) || kube.IsStale(err) {
		return cloud.Contended
	}
	return cloud.MeaningOf(err)
}
