package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/yc-node/yc-node/test/fakecloud"
	"github.com/yc-node/yc-node/test/harness"
)

const (
	// Losses of each kind come a second apart, so that they meet every phase of a
	// 10 s listing and of a kubelet's heartbeat.
	losses  = 10
	lossGap = time.Second

	defaultMinNodeAge = 2 * time.Minute
)

func isShutDown(s sighting) bool { return harness.HasTaint(s.node, harness.ShutdownTaint) }

// measureLifecycle stops and deletes VMs with default flags all round. The real
// node lifecycle controller turns their Nodes NotReady, which the baseline waits for.
func measureLifecycle(ctx context.Context, s *stage) ([]row, error) {
	o, err := s.observe(ctx)
	if err != nil {
		return nil, err
	}
	if _, err := s.cluster.StartControllerManager(ctx, []string{"nodelifecycle"}); err != nil {
		return nil, err
	}
	bystanders := s.addWorkers(2 * losses)
	doomed := map[contender][]*worker{}
	for _, who := range []contender{upstream, tunedUpstream, ycNode} {
		doomed[who] = s.addWorkers(2 * losses)
	}
	if err := s.establish(ctx, slices.Concat(bystanders, doomed[upstream], doomed[tunedUpstream], doomed[ycNode]), heartbeats(leasePeriod)); err != nil {
		return nil, err
	}
	oldEnough := time.Now().Add(defaultMinNodeAge)

	const stop, deletion = "VM stopped to shutdown taint", "VM deleted to Node deleted"
	slowest := fmt.Sprintf(": slowest of %d", losses)
	rows := []row{
		{measure: stop + ": median"}, {measure: stop + slowest, target: atMost(span(12 * time.Second))},
		{measure: deletion + ": median"}, {measure: deletion + slowest, target: atMost(span(45 * time.Second))},
	}
	measure := func(who contender) error {
		taints, deletions, err := loseVMs(ctx, o, doomed[who])
		if err != nil {
			return err
		}
		for i, took := range []time.Duration{taints.median(), taints.slowest(), deletions.median(), deletions.slowest()} {
			rows[i].set(who, span(took))
		}
		return nil
	}
	for _, who := range baselines() {
		baseline, err := s.startBaseline(ctx, who)
		if err != nil {
			return nil, err
		}
		if err := measure(who); err != nil {
			return nil, err
		}
		baseline.Kill()
	}

	if _, err := s.startPruner(ctx); err != nil {
		return nil, err
	}
	if err := errors.Join(sleep(ctx, time.Until(oldEnough)), measure(ycNode)); err != nil {
		return nil, err
	}
	if wrong := o.count(bystanders, isDeleted) + o.count(bystanders, isShutDown); wrong > 0 {
		return nil, fmt.Errorf("%d Nodes whose VMs ran were tainted or deleted", wrong)
	}
	return rows, nil
}

// loseVMs stops half of the workers' VMs and deletes the others, by turns.
func loseVMs(ctx context.Context, o *observer, workers []*worker) (taints, deletions samples, err error) {
	isStopped := func(i int) bool { return i%2 == 0 }
	took, err := paced(ctx, workers, lossGap/2, func(ctx context.Context, w *worker) (time.Duration, error) {
		w.kubelet.Stop()
		began := time.Now()
		if isStopped(slices.Index(workers, w)) {
			w.vm.SetStatus(fakecloud.Stopped)
			return o.since(ctx, began, w, isShutDown)
		}
		w.vm.Delete()
		return o.since(ctx, began, w, isDeleted)
	})
	for i, sample := range took {
		if isStopped(i) {
			taints = append(taints, sample)
		} else {
			deletions = append(deletions, sample)
		}
	}
	return taints, deletions, err
}
