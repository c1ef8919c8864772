package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

// watchJitter is how much closer two deletions may look on a watch than they were.
const watchJitter = 2 * time.Second

// measureMass deletes half of the VMs at once. No kubelet renews its Lease, so
// only the cloud's word keeps the other half's Nodes.
func measureMass(ctx context.Context, s *stage) ([]row, error) {
	o, err := s.observe(ctx)
	if err != nil {
		return nil, err
	}
	half := scaled(s.bench, 500, 15)
	survivors, doomed := s.addWorkers(half), s.addWorkers(half)
	if err := s.establish(ctx, slices.Concat(survivors, doomed)); err != nil {
		return nil, err
	}

	pruner, err := s.startPruner(ctx, "--min-node-age=0")
	if err != nil {
		return nil, err
	}
	ours, err := deleteAtOnce(ctx, o, doomed)
	if err != nil {
		return nil, err
	}
	// A survivor that came due with the last of them would go in this time.
	if err := errors.Join(sleep(ctx, watchJitter), stillRuns(pruner.Process)); err != nil {
		return nil, err
	}
	pruner.Kill()
	ourMistakes := o.count(survivors, isDeleted)

	mass := fmt.Sprintf("Half of %d VMs deleted at once", 2*half)
	rows := []row{
		{measure: mass + ": until all their Nodes are gone", ours: span(ours.slowest()), target: atMost(span(budgetsPace(2*half, half)))},
		{measure: mass + ": most deletions in a minute", ours: count(ours.busiest(time.Minute - watchJitter)), target: atMost(count(budget(2 * half)))},
		{measure: mass + ": other Nodes deleted", ours: count(ourMistakes), target: none()},
	}
	for _, who := range baselines() {
		// A baseline looks at NotReady Nodes only. It is spared the 50 s that they take to get there.
		doomed = s.addWorkers(half)
		if err := s.establish(ctx, doomed, notReady); err != nil {
			return nil, err
		}
		mistakesBefore := o.count(survivors, isDeleted)
		baseline, err := s.startBaseline(ctx, who)
		if err != nil {
			return nil, err
		}
		theirs, err := deleteAtOnce(ctx, o, doomed)
		if err != nil {
			return nil, err
		}
		baseline.Kill()
		rows[0].set(who, span(theirs.slowest()))
		rows[1].set(who, count(theirs.busiest(time.Minute-watchJitter)))
		rows[2].set(who, count(o.count(survivors, isDeleted)-mistakesBefore))
	}
	return rows, nil
}

func deleteAtOnce(ctx context.Context, o *observer, workers []*worker) (samples, error) {
	began := time.Now()
	for _, w := range workers {
		w.vm.Delete()
	}
	took := make(samples, len(workers))
	for i, w := range workers {
		var err error
		took[i], err = o.since(ctx, began, w, isDeleted)
		if err != nil {
			return nil, err
		}
	}
	return took, nil
}

// budget is the default of --max-deletions.
func budget(nodes int) int { return max(10, nodes/10) }

// budgetsPace is a minute for each budget that the deletions need. The budget
// shrinks with the cluster, also within a minute.
func budgetsPace(nodes, doomed int) time.Duration {
	allowed, spent := time.Minute, 0
	for ; doomed > 0; nodes, doomed, spent = nodes-1, doomed-1, spent+1 {
		if spent >= budget(nodes) {
			allowed, spent = allowed+time.Minute, 0
		}
	}
	return allowed
}
