package main

import (
	"context"
	"fmt"
	"time"

	"github.com/yc-node/yc-node/test/harness"
)

// measureStart times what a DaemonSet's pod adds once its image is there. The
// baseline has no counterpart, since nothing of it starts on a new node.
func measureStart(ctx context.Context, s *stage) ([]row, error) {
	o, err := s.observe(ctx)
	if err != nil {
		return nil, err
	}
	var took samples
	for _, w := range s.addWorkers(scaled(s.bench, 20, 3)) {
		if _, err := s.register(ctx, w); err != nil {
			return nil, err
		}
		began := time.Now()
		w.agent, err = s.cluster.StartAgent(ctx, w.vm, harness.Launch{Binary: s.agent})
		if err != nil {
			return nil, err
		}
		sample, err := o.since(ctx, began, w, isUsable)
		if err != nil {
			return nil, err
		}
		took = append(took, sample)
		w.agent.Kill()
	}
	const start = "Agent's start to a usable Node"
	return []row{
		{measure: start + ": median", ours: span(took.median())},
		{measure: fmt.Sprintf("%s: slowest of %d", start, len(took)), ours: span(took.slowest()), target: under(span(150 * time.Millisecond))},
	}, nil
}
