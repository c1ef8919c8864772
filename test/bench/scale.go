package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/yc-node/yc-node/test/fakecloud"
)

const changesASecond = 30

// measureScale gives the pruner a very large cluster whose Nodes keep changing. Then a
// fifth of the VMs stop, and a few are deleted while the pruner works through those.
// With --out-of-service-after, each stopped VM's Node also costs a read of its Lease in every round.
func measureScale(ctx context.Context, s *stage) ([]row, error) {
	nodes := scaled(s.bench, 15_000, 200)
	stopping, doomed := s.addWorkers(nodes/5), s.addWorkers(losses)
	others := s.addWorkers(nodes - len(stopping) - len(doomed))
	if err := errors.Join(s.establish(ctx, slices.Concat(stopping, doomed)), s.establish(ctx, others, noLease)); err != nil {
		return nil, err
	}
	o, err := s.observe(ctx)
	if err != nil {
		return nil, err
	}
	changing, stopChanging := context.WithCancel(ctx)
	var changes int
	var changer errgroup.Group
	changer.Go(func() (err error) { changes, err = s.keepChanging(changing, others); return err })
	defer stopChanging()
	began := time.Now()

	pruner, err := s.startPruner(ctx, "--min-node-age=0", "--out-of-service-after=30s")
	if err != nil {
		return nil, err
	}
	cpu, err := cpuMeter(pruner.Process)
	if err := errors.Join(err, sleep(ctx, scaled(s.bench, time.Minute, time.Second))); err != nil {
		return nil, err
	}
	cpuAtRest, cpuErr := cpu()
	peakAtRest, peakErr := peakResident(pruner.Process)
	if err := errors.Join(cpuErr, peakErr); err != nil {
		return nil, err
	}

	stoppedAt := time.Now()
	for _, w := range stopping {
		w.vm.SetStatus(fakecloud.Stopped)
	}
	// Over the time of the shutdown taints, so that the Nodes come due among the out-of-service ones.
	deletions, err := paced(ctx, doomed, 3*time.Second, func(ctx context.Context, w *worker) (time.Duration, error) {
		deletedAt := time.Now()
		w.vm.Delete()
		return o.since(ctx, deletedAt, w, isDeleted)
	})
	if err != nil {
		return nil, err
	}
	taints, err := paced(ctx, stopping, 0, func(ctx context.Context, w *worker) (time.Duration, error) {
		return o.since(ctx, stoppedAt, w, isShutDown)
	})
	peak, peakErr := peakResident(pruner.Process)
	stopChanging()
	if err := errors.Join(err, peakErr, changer.Wait()); err != nil {
		return nil, err
	}

	at := fmt.Sprintf("Pruner, %d Nodes", nodes)
	during := fmt.Sprintf("%s, while %d VMs stop", at, len(stopping))
	return []row{
		{measure: at + ": changes a second that were made", ours: number(float64(changes)/time.Since(began).Seconds(), "")},
		{measure: at + ": peak resident, with its start", ours: memory(peakAtRest), target: atMost(memory(128 * mebibyte))},
		{measure: at + ": CPU", ours: millicores(cpuAtRest)},
		{measure: during + ": peak resident", ours: memory(peak), target: atMost(memory(128 * mebibyte))},
		{measure: during + ": until all have the shutdown taint", ours: span(taints.slowest())},
		{measure: fmt.Sprintf("%s: VM deleted to Node deleted, slowest of %d", during, losses), ours: span(deletions.slowest()), target: atMost(span(45 * time.Second))},
		{measure: during + ": other Nodes deleted", ours: count(o.count(slices.Concat(stopping, others), isDeleted)), target: none()},
	}, nil
}

// keepChanging changes the workers' Nodes in turn until ctx ends, and returns how many changes it made.
func (s *stage) keepChanging(ctx context.Context, workers []*worker) (int, error) {
	var made atomic.Int64
	var writers errgroup.Group
	ticker := time.NewTicker(time.Second / changesASecond)
	defer ticker.Stop()
	for serial := 0; ctx.Err() == nil; serial++ {
		<-ticker.C
		writers.Go(func() error {
			patch := fmt.Appendf(nil, `{"status":{"conditions":[{"type":"Ready","lastHeartbeatTime":%q}]}}`, time.Now().UTC().Format(time.RFC3339))
			_, err := s.cluster.Client.CoreV1().Nodes().PatchStatus(context.WithoutCancel(ctx), workers[serial%len(workers)].name, patch)
			made.Add(1)
			return err
		})
	}
	err := writers.Wait()
	return int(made.Load()), err
}
