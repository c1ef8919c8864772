package loop

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/yc-node/yc-node/internal/backoff"
)

// idleTurn is how often the loop turns with nothing to do, to show that it can.
const idleTurn = 30 * time.Second

// outcome is what a turn of the loop says about the next.
type outcome struct {
	// revisit, if not zero, is when a change that was left out may be tried again.
	revisit time.Time
	// writeErr is a write that failed.
	writeErr error
}

// pace calls turn whenever there is news or a timer is due, until ctx ends.
func pace(ctx context.Context, news <-chan struct{}, turn func() outcome) {
	timer := time.NewTimer(idleTurn)
	retryDelay := backoff.Forever().DelayFunc()
	woken := news
	for {
		select {
		case <-ctx.Done():
			return
		case <-woken:
		case <-timer.C:
		}
		last := turn()

		pause := idleTurn
		if last.writeErr != nil {
			// News must not shorten this wait, or a busy Node would turn it into a tight loop.
			woken = nil
			retryAfter, _ := apierrors.SuggestsClientDelay(last.writeErr)
			pause = max(retryDelay(), time.Duration(retryAfter)*time.Second)
		} else {
			woken = news
			retryDelay = backoff.Forever().DelayFunc()
			if !last.revisit.IsZero() {
				pause = time.Until(last.revisit)
			}
		}
		timer.Reset(min(pause, idleTurn))
	}
}
