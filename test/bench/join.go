package main

import (
	"context"
	"fmt"
	"time"

	"github.com/yc-node/yc-node/test/harness"
)

const joinsASecond = 25

// isUsable wants the addresses too, without which no pod on the Node can be reached.
func isUsable(s sighting) bool { return harness.Initialized(s.node) }

func isUntaintedTooSoon(s sighting) bool {
	return !harness.HasTaint(s.node, harness.UninitializedTaint) && !harness.Initialized(s.node)
}

// joinRounds gathers one contender's rounds.
type joinRounds struct {
	// play makes the workers' Nodes usable, and returns how long each took.
	play     func(context.Context, *observer, []*worker) (samples, error)
	p50, p99 samples
	tooSoon  int
}

// measureJoin gives the median of several rounds, since the p99 of 100 Nodes
// hangs on two of them.
func measureJoin(ctx context.Context, s *stage) ([]row, error) {
	o, err := s.observe(ctx)
	if err != nil {
		return nil, err
	}
	nodes, rounds := scaled(s.bench, 100, 20), scaled(s.bench, 3, 1)
	// Or whoever went first would pay for the API server's cold start.
	if _, err := s.joinBare(ctx, o, s.addWorkers(nodes/5)); err != nil {
		return nil, err
	}
	agents, floor, baseline := &joinRounds{play: s.joinWithAgents}, &joinRounds{play: s.joinBare}, &joinRounds{play: s.joinWithBaseline}
	for range rounds {
		for _, contender := range []*joinRounds{agents, floor, baseline} {
			if err := s.cluster.Clean(ctx); err != nil {
				return nil, err
			}
			workers := s.addWorkers(nodes)
			took, err := contender.play(ctx, o, workers)
			if err != nil {
				return nil, err
			}
			contender.p50, contender.p99 = append(contender.p50, took.median()), append(contender.p99, took.percentile(99))
			contender.tooSoon += o.count(workers, isUntaintedTooSoon)
		}
	}
	join := fmt.Sprintf("Node registered to usable, %d at %d a second", nodes, joinsASecond)
	return []row{
		{measure: join + ": p50", ours: span(agents.p50.median()), baseline: span(baseline.p50.median())},
		{
			measure: join + ": p99", ours: span(agents.p99.median()), baseline: span(baseline.p99.median()),
			target: under(span(500 * time.Millisecond)).and(ratioAtLeast(20)),
		},
		{measure: "The floor, the same two writes from a bare client: p50", ours: span(floor.p50.median())},
		{measure: "The floor: p99", ours: span(floor.p99.median())},
		{measure: "The agents' p99 over the floor's", ours: times(agents.p99.median().Seconds() / floor.p99.median().Seconds()), target: atMost(times(2))},
		{
			measure: fmt.Sprintf("Nodes untainted without an address, of %d", nodes*rounds),
			ours:    count(agents.tooSoon), baseline: count(baseline.tooSoon), target: none(),
		},
	}, nil
}

// joinWithAgents starts new agents, whose first write is as cold as on a new VM.
func (s *stage) joinWithAgents(ctx context.Context, o *observer, workers []*worker) (samples, error) {
	if err := s.startAgents(ctx, workers); err != nil {
		return nil, err
	}
	defer killAgents(workers)
	return timeJoins(ctx, o, workers, s.registerOnly)
}

// joinWithBaseline starts new controllers, which have their whole burst to spend.
func (s *stage) joinWithBaseline(ctx context.Context, o *observer, workers []*worker) (samples, error) {
	baseline, err := s.startBaseline(ctx)
	if err != nil {
		return nil, err
	}
	defer baseline.Kill()
	return timeJoins(ctx, o, workers, s.registerOnly)
}

func (s *stage) registerOnly(ctx context.Context, w *worker) error {
	_, err := s.register(ctx, w)
	return err
}

// timeJoins starts each clock before the request that registers the Node.
func timeJoins(ctx context.Context, o *observer, workers []*worker, join func(context.Context, *worker) error) (samples, error) {
	// The set-up's load dies down.
	if err := sleep(ctx, time.Second); err != nil {
		return nil, err
	}
	return paced(ctx, workers, time.Second/joinsASecond, func(ctx context.Context, w *worker) (time.Duration, error) {
		began := time.Now()
		if err := join(ctx, w); err != nil {
			return 0, err
		}
		return o.since(ctx, began, w, isUsable)
	})
}
