package metadata

import (
	"context"
	"math"
	"reflect"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

// The least time between two polls. They keep a service that does not hold a
// long poll, or whose data never rests, from being asked in a tight loop.
const (
	paceAfterChange = 50 * time.Millisecond
	paceAfterNoNews = 500 * time.Millisecond
)

// retryDelays double from 200 ms, are jittered, and never pass 10 s.
func retryDelays() wait.DelayFunc {
	return wait.Backoff{Duration: 200 * time.Millisecond, Factor: 2, Jitter: 1, Cap: 5 * time.Second, Steps: math.MaxInt}.DelayFunc()
}

// Follow long-polls the VM's metadata until ctx ends. It calls observe with the
// first reply, with each change, with each failure, and on recovery.
func (c *Client) Follow(ctx context.Context, observe func(Instance, error)) {
	var (
		last  Instance
		etag  string
		retry = retryDelays()
	)
	for {
		began := time.Now()
		instance, nextETag, err := c.instanceAfter(ctx, etag)
		if ctx.Err() != nil {
			return
		}
		// A plain read that works does not show health, since a long poll that always
		// fails at once would then alternate with it at full speed. Without ETags,
		// though, plain reads are all that there is.
		longPollWorked := etag != "" && (err == nil || time.Since(began) > replyTimeout)
		hasNoLongPoll := err == nil && nextETag == ""
		if longPollWorked || hasNoLongPoll {
			retry = retryDelays()
		}
		var pause time.Duration
		switch {
		case err != nil:
			observe(Instance{}, err)
			pause = retry()
		case reflect.DeepEqual(instance, last):
			pause = paceAfterNoNews - time.Since(began)
		default:
			observe(instance, nil)
			pause = paceAfterChange - time.Since(began)
		}
		last, etag = instance, nextETag
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
	}
}
