package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/yc-node/yc-node/test/harness"
)

const addressChanges = 10

// measureAddress attaches public IPs. A short run leaves the default baseline out.
func measureAddress(ctx context.Context, s *stage) ([]row, error) {
	o, err := s.observe(ctx)
	if err != nil {
		return nil, err
	}
	workers := s.addWorkers(addressChanges)
	if err := s.establish(ctx, workers); err != nil {
		return nil, err
	}

	const change = "Public IP changed to Node updated"
	median := row{measure: change + ": median"}
	slowest := row{measure: fmt.Sprintf("%s: slowest of %d", change, len(workers)), target: under(span(time.Second))}
	// The baselines go first, which lets the scenarios beside this one finish their set-up.
	for _, who := range scaled(s.bench, baselines(), []contender{tunedUpstream}) {
		theirs, err := s.changeAddressesUnderBaseline(ctx, o, workers, who)
		if err != nil {
			return nil, err
		}
		median.set(who, span(theirs.median()))
		slowest.set(who, span(theirs.slowest()))
	}
	if err := s.startAgents(ctx, workers); err != nil {
		return nil, err
	}
	if err := sleep(ctx, 2*time.Second); err != nil {
		return nil, err
	}
	ours, err := changeAddresses(ctx, o, workers, "203.0.113.", 250*time.Millisecond)
	if err != nil {
		return nil, err
	}
	median.ours, slowest.ours = span(ours.median()), span(ours.slowest())
	return []row{median, slowest}, nil
}

func (s *stage) changeAddressesUnderBaseline(ctx context.Context, o *observer, workers []*worker, who contender) (samples, error) {
	// The changes are spread over the time between its updates, as real ones would be.
	// Bunched at the start, each would take the whole period.
	gap := map[contender]time.Duration{upstream: 5 * time.Minute, tunedUpstream: 10 * time.Second}[who] / addressChanges
	baseline, err := s.startBaseline(ctx, who)
	if err != nil {
		return nil, err
	}
	defer baseline.Kill()
	if err := sleep(ctx, gap/2); err != nil {
		return nil, err
	}
	return changeAddresses(ctx, o, workers, map[contender]string{upstream: "198.51.100.", tunedUpstream: "192.0.2."}[who], gap)
}

func changeAddresses(ctx context.Context, o *observer, workers []*worker, network string, gap time.Duration) (samples, error) {
	return paced(ctx, workers, gap, func(ctx context.Context, w *worker) (time.Duration, error) {
		address, began := fmt.Sprint(network, slices.Index(workers, w)+1), time.Now()
		w.vm.SetPublicIP(address)
		return o.since(ctx, began, w, func(s sighting) bool {
			return slices.Contains(harness.Addresses(s.node, corev1.NodeExternalIP), address)
		})
	})
}
