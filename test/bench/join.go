package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/yc-node/yc-node/test/harness"
)

const joinsASecond = 25

// isUsable wants the addresses too, without which no pod on the Node can be reached.
func isUsable(s sighting) bool { return harness.Initialized(s.node) }

func isUntaintedTooSoon(s sighting) bool {
	return !harness.HasTaint(s.node, harness.UninitializedTaint) && !harness.Initialized(s.node)
}

// joinRounds gathers the rounds of one way to make Nodes usable.
type joinRounds struct {
	// play makes the workers' Nodes usable, and returns how long each took.
	play func(context.Context, *observer, []*worker) (samples, error)
	// withPolicy is false for the baselines, whose clusters would not have it.
	withPolicy bool
	p50, p99   samples
	tooSoon    int
}

// measureJoin gives the median of several rounds, since the p99 of 100 Nodes
// hangs on two of them.
func measureJoin(ctx context.Context, s *stage) ([]row, error) {
	o, err := s.observe(ctx)
	if err != nil {
		return nil, err
	}
	nodes, rounds := scaled(s.bench, 100, 20), scaled(s.bench, 7, 1)
	// Or whoever went first would pay for the API server's cold start.
	if _, err := s.joinBare(ctx, o, s.addWorkers(nodes/5)); err != nil {
		return nil, err
	}
	agents := &joinRounds{play: s.joinWithAgents, withPolicy: true}
	floor := &joinRounds{play: s.joinBare, withPolicy: true}
	floorWithoutPolicy := &joinRounds{play: s.joinBare}
	baseline := &joinRounds{play: s.joinWithBaseline(upstream)}
	tuned := &joinRounds{play: s.joinWithBaseline(tunedUpstream)}
	for range rounds {
		for _, way := range []*joinRounds{agents, floor, floorWithoutPolicy, baseline, tuned} {
			if err := errors.Join(s.setPolicy(ctx, way.withPolicy), s.cluster.Clean(ctx)); err != nil {
				return nil, err
			}
			workers := s.addWorkers(nodes)
			took, err := way.play(ctx, o, workers)
			if err != nil {
				return nil, err
			}
			way.p50 = append(way.p50, took.median())
			way.p99 = append(way.p99, took.percentile(99))
			way.tooSoon += o.count(workers, isUntaintedTooSoon)
		}
	}
	join := fmt.Sprintf("Node registered to usable, %d at %d a second", nodes, joinsASecond)
	return []row{
		{measure: join + ": p50", ours: span(agents.p50.median()), baseline: span(baseline.p50.median()), tuned: span(tuned.p50.median())},
		{
			measure: join + ": p99", ours: span(agents.p99.median()), baseline: span(baseline.p99.median()), tuned: span(tuned.p99.median()),
			target: under(span(500 * time.Millisecond)).and(ratioAtLeast(20)),
		},
		{measure: "The p99 of the best round", ours: span(slices.Min(agents.p99)), baseline: span(slices.Min(baseline.p99)), tuned: span(slices.Min(tuned.p99))},
		{measure: "The p99 of the worst round", ours: span(agents.p99.slowest()), baseline: span(baseline.p99.slowest()), tuned: span(tuned.p99.slowest())},
		{measure: "The floor, the same two writes from a bare client: p50", ours: span(floor.p50.median())},
		{measure: "The floor: p99", ours: span(floor.p99.median())},
		{measure: "The floor without the policy: p50", ours: span(floorWithoutPolicy.p50.median())},
		{measure: "The floor without the policy: p99", ours: span(floorWithoutPolicy.p99.median())},
		{measure: "The agents' p99 over the floor's", ours: times(agents.p99.median().Seconds() / floor.p99.median().Seconds()), target: atMost(times(2))},
		{
			measure: fmt.Sprintf("Nodes untainted without an address, of %d", nodes*rounds),
			ours:    count(agents.tooSoon), baseline: count(baseline.tooSoon), tuned: count(tuned.tooSoon), target: none(),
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
func (s *stage) joinWithBaseline(who contender) func(context.Context, *observer, []*worker) (samples, error) {
	return func(ctx context.Context, o *observer, workers []*worker) (samples, error) {
		baseline, err := s.startBaseline(ctx, who)
		if err != nil {
			return nil, err
		}
		defer baseline.Kill()
		return timeJoins(ctx, o, workers, s.registerOnly)
	}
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
