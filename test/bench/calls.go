package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/yc-node/yc-node/test/harness"
)

// measureCalls counts calls to the cloud's API while NotReady Nodes' VMs run on,
// as behind a network fault.
func measureCalls(ctx context.Context, s *stage) ([]row, error) {
	nodes, unready := scaled(s.bench, 1000, 100), scaled(s.bench, 300, 30)
	if err := errors.Join(s.establish(ctx, s.addWorkers(unready), notReady), s.establish(ctx, s.addWorkers(nodes-unready))); err != nil {
		return nil, err
	}

	pruner, err := s.startPruner(ctx, "--min-node-age=0")
	if err != nil {
		return nil, err
	}
	ours, err := s.callsInAMinute(ctx, pruner.Process)
	if err != nil {
		return nil, err
	}
	pruner.Kill()

	result := row{
		measure: fmt.Sprintf("Cloud calls a minute, %d Nodes with %d NotReady", nodes, unready),
		ours:    count(ours), target: atMost(count(12)).and(ratioAtLeast(200)),
	}
	for _, who := range baselines() {
		theirs, err := s.callsOfBaseline(ctx, who, nodes)
		if err != nil {
			return nil, err
		}
		result.set(who, count(theirs))
	}
	return []row{result}, nil
}

func (s *stage) callsOfBaseline(ctx context.Context, who contender, nodes int) (int, error) {
	before := s.cloud.Calls()
	baseline, err := s.startBaseline(ctx, who)
	if err != nil {
		return 0, err
	}
	defer baseline.Kill()
	// At its start the baseline also asks about each Node. That is left out, in its
	// favor. Its other loop is no faster, so twice as many calls see it out.
	if err := poll(ctx, time.Second, "the baseline's first pass", func() (bool, error) {
		return s.cloud.Calls()-before >= 2*nodes, stillRuns(baseline.Process)
	}); err != nil {
		return 0, err
	}
	return s.callsInAMinute(ctx, baseline.Process)
}

func (s *stage) callsInAMinute(ctx context.Context, caller *harness.Process) (int, error) {
	before := s.cloud.Calls()
	if err := errors.Join(sleep(ctx, time.Minute), stillRuns(caller)); err != nil {
		return 0, err
	}
	calls := s.cloud.Calls() - before
	if calls == 0 {
		return 0, fmt.Errorf("%s made no call", caller)
	}
	return calls, nil
}
