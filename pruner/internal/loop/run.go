package loop

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/yc-node/yc-node/pruner/internal/verdict"
)

const (
	// longestSleep lets the loop show that it turns, whatever --interval is.
	longestSleep = 30 * time.Second
	// shortestSleep makes one pass of the Nodes that come due within moments.
	shortestSleep = 20 * time.Millisecond
)

// Run takes steps in real time until ctx ends, and shows how things stand after each.
func (p *Pruner) Run(ctx context.Context, show func(State)) {
	labeler := newLabeler(p.Config)
	var labeling sync.WaitGroup
	defer labeling.Wait()
	labeling.Go(func() { labeler.run(ctx) })

	var offered *verdict.Survey
	for {
		state := p.Step(ctx)
		if ctx.Err() != nil {
			return
		}
		if state.Survey != offered {
			offered = state.Survey
			labeler.offer(offered)
		}
		state.Warnings = slices.Concat(state.Warnings, *labeler.failures.Load())
		show(state)
		select {
		case <-ctx.Done():
			return
		case <-time.After(min(max(time.Until(state.Next), shortestSleep), longestSleep)):
		}
	}
}
