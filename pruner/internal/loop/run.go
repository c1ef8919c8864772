package loop

import (
	"context"
	"sync"
	"time"

	"github.com/yc-node/yc-node/internal/listing"
)

const (
	// longestSleep lets the loop show that it turns, whatever --interval is.
	longestSleep = 30 * time.Second
	// shortestSleep makes one pass of the Nodes that come due within moments.
	shortestSleep = 20 * time.Millisecond
)

// Run takes steps in real time until ctx ends, and shows how things stand after each.
func (p *Pruner) Run(ctx context.Context, show func(State)) {
	labeler := &labeler{Config: p.Config}
	taints, labels := newBackground(p.tainter.taintAll), newBackground(labeler.labelAll)
	p.onListings = func(_ context.Context, listings *listing.Listings) {
		taints.offer(listings)
		labels.offer(listings)
	}
	var workers sync.WaitGroup
	defer workers.Wait()
	workers.Go(func() { taints.run(ctx) })
	workers.Go(func() { labels.run(ctx) })

	for {
		state := p.Step(ctx)
		if ctx.Err() != nil {
			return
		}
		state.Warnings = append(state.Warnings, labeler.failures.get()...)
		show(state)
		select {
		case <-ctx.Done():
			return
		case <-time.After(min(max(time.Until(state.Next), shortestSleep), longestSleep)):
		}
	}
}
