package main

import (
	"context"
	"fmt"
	"time"

	"github.com/yc-node/yc-node/test/harness"
)

const (
	// oldestKubernetes matters because it cannot stream a list.
	oldestKubernetes = "1.30.3"
	// leastPasses lets the heap reach its steady size.
	leastPasses = 3
)

// footprint is what a number of Nodes costs.
type footprint struct {
	peak, start map[contender]quantity
	passes      samples
}

// rowOf gives one of the figures for every contender.
func rowOf(measure string, figures map[contender]quantity, bound target) row {
	return row{measure: measure, ours: figures[ycNode], baseline: figures[upstream], tuned: figures[tunedUpstream], target: bound}
}

func measurePruner(ctx context.Context, s *stage) ([]row, error) {
	const growth = 10
	few := scaled(s.bench, 500, 20)
	small, err := s.footprintAfterAdding(ctx, few)
	if err != nil {
		return nil, err
	}
	large, err := s.footprintAfterAdding(ctx, few*growth-few)
	if err != nil {
		return nil, err
	}
	at := func(nodes int, what string) string {
		return fmt.Sprintf("Pruner, %d Nodes on %s: %s", nodes, s.version, what)
	}
	const peak, start, pass = "peak resident", "start to a full Node cache", "decision pass, median"
	many := few * growth
	steepest := max(large.peak[ycNode].value/small.peak[ycNode].value, large.start[ycNode].value/small.start[ycNode].value,
		large.passes.median().Seconds()/small.passes.median().Seconds())
	return []row{
		rowOf(at(few, peak), small.peak, target{}),
		rowOf(at(many, peak), large.peak, atMost(memory(64*mebibyte))),
		rowOf(at(few, start), small.start, target{}),
		rowOf(at(many, start), large.start, target{}),
		{measure: at(few, pass), ours: span(small.passes.median())},
		{measure: at(many, pass), ours: span(large.passes.median()), target: under(span(20 * time.Millisecond))},
		{measure: at(many, "decision pass, slowest"), ours: span(large.passes.slowest())},
		{measure: at(many, fmt.Sprintf("the steepest growth of those three from %d", few)), ours: times(steepest), target: atMost(times(growth))},
	}, nil
}

// footprintAfterAdding starts each program afresh. The pruner meets its worst
// case, a first install: it labels every new Node, and each comes back whole on its watch.
func (s *stage) footprintAfterAdding(ctx context.Context, nodes int) (f footprint, err error) {
	if err := s.establish(ctx, s.addWorkers(nodes), noLease, newToThePruner); err != nil {
		return f, err
	}

	f.peak = map[contender]quantity{}
	f.start = map[contender]quantity{}
	for _, who := range baselines() {
		began := time.Now()
		baseline, err := s.startBaseline(ctx, who)
		if err != nil {
			return f, err
		}
		f.start[who] = span(time.Since(began))
		if err := sleep(ctx, 2*time.Second); err != nil {
			return f, err
		}
		peak, err := peakResident(baseline.Process)
		if err != nil {
			return f, err
		}
		f.peak[who] = memory(peak)
		baseline.Kill()
	}

	began := time.Now()
	pruner, err := s.launchPruner(ctx)
	if err != nil {
		return f, err
	}
	if err := poll(ctx, 10*time.Millisecond, "the pruner to start", func() (bool, error) {
		return pruner.Ready() == nil, stillRuns(pruner.Process)
	}); err != nil {
		return f, err
	}
	f.start[ycNode] = span(time.Since(began))
	f.passes, err = passesUntilLabeled(ctx, pruner, nodes)
	if err != nil {
		return f, err
	}
	peak, err := peakResident(pruner.Process)
	if err != nil {
		return f, err
	}
	f.peak[ycNode] = memory(peak)
	// A clean stop frees the Lease for the next one.
	return f, pruner.Stop()
}

// passesUntilLabeled scrapes more often than the pruner decides, so each step
// in the histogram's sum is one pass.
func passesUntilLabeled(ctx context.Context, pruner *harness.Program, nodes int) (samples, error) {
	var (
		passes samples
		seen   uint64
		sum    float64
	)
	err := poll(ctx, 2*time.Second, "the pruner to label every Node", func() (bool, error) {
		families, err := pruner.Metrics()
		if err != nil {
			return false, err
		}
		for _, series := range families["yc_node_pruner_decision_seconds"].GetMetric() {
			if h := series.GetHistogram(); h.GetSampleCount() > seen {
				seconds := (h.GetSampleSum() - sum) / float64(h.GetSampleCount()-seen)
				passes = append(passes, time.Duration(seconds*float64(time.Second)))
				seen, sum = h.GetSampleCount(), h.GetSampleSum()
			}
		}
		if len(passes) < leastPasses {
			return false, nil
		}
		labeled, err := pruner.Metric("yc_node_pruner_api_writes_total", "result=ok")
		return int(labeled) >= nodes, err
	})
	return passes, err
}
