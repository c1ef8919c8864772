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

// Each fault lasts three of the pruner's shortened grace periods, and three of
// the baseline's passes.
const (
	shortGracePeriod = 5 * time.Second
	faultLasts       = 3 * shortGracePeriod
)

type cloudFault struct {
	name   string
	faults fakecloud.Faults
}

func cloudFaults() []cloudFault {
	return []cloudFault{
		{"denies access", fakecloud.Faults{Deny: true}},
		{"fails on a later page", fakecloud.Faults{PageSize: 25, FailPage: 2}},
		{"is down", fakecloud.Faults{Down: true}},
		{"says NotFound for everything", fakecloud.Faults{Blind: true}},
	}
}

// measureFaults counts deleted Nodes whose VMs run. A quarter are NotReady and
// silent, so that no heartbeat saves them, and their VMs are on the later page.
func measureFaults(ctx context.Context, s *stage) ([]row, error) {
	o, err := s.observe(ctx)
	if err != nil {
		return nil, err
	}
	heard, silent, control := s.addWorkers(30), s.addWorkers(10), s.addWorkers(1)
	if err := errors.Join(s.establish(ctx, heard, heartbeats(2*time.Second)), s.establish(ctx, slices.Concat(silent, control), notReady)); err != nil {
		return nil, err
	}
	live := slices.Concat(heard, silent)
	deleted := func() int { return o.count(live, isDeleted) }

	pruner, err := s.startPruner(ctx, "--interval=1s", "--grace-period="+shortGracePeriod.String(), "--min-node-age=0")
	if err != nil {
		return nil, err
	}
	var rows []row
	for _, fault := range cloudFaults() {
		before := deleted()
		if err := s.endureAsPruner(ctx, pruner, fault); err != nil {
			return nil, err
		}
		rows = append(rows, row{
			measure: fmt.Sprintf("Live Nodes deleted while the cloud %s, of %d with %d NotReady", fault.name, len(live), len(silent)),
			ours:    count(deleted() - before), target: none(),
		})
	}
	// The zeros mean something only if this pruner does delete.
	began := time.Now()
	control[0].vm.Delete()
	if _, err := o.since(ctx, began, control[0], isDeleted); err != nil {
		return nil, err
	}
	pruner.Kill()

	alreadyReplaced := 0
	for _, who := range baselines() {
		for i, fault := range cloudFaults() {
			before := deleted()
			if err := s.endureAsBaseline(ctx, who, fault); err != nil {
				return nil, err
			}
			rows[i].set(who, count(deleted()-before))
		}
		// The next baseline needs as many silent Nodes as this one had.
		replacements := s.addWorkers(deleted() - alreadyReplaced)
		alreadyReplaced = deleted()
		live = append(live, replacements...)
		if err := s.establish(ctx, replacements, notReady); err != nil {
			return nil, err
		}
	}
	return rows, nil
}

// endureAsPruner returns once the pruner has noticed the fault, sat it out and recovered.
func (s *stage) endureAsPruner(ctx context.Context, pruner *harness.Program, fault cloudFault) error {
	s.cloud.SetFaults(fault.faults)
	if err := sleep(ctx, faultLasts); err != nil {
		return err
	}
	trusted, err := trusts(pruner)
	if err != nil {
		return err
	}
	if trusted {
		return fmt.Errorf("the pruner trusted its listing while the cloud %s", fault.name)
	}
	s.cloud.SetFaults(fakecloud.Faults{})
	return poll(ctx, time.Second, "the pruner to recover", func() (bool, error) { return trusts(pruner) })
}

// endureAsBaseline starts new controllers, whose connection has no backoff left from the last fault.
func (s *stage) endureAsBaseline(ctx context.Context, who contender, fault cloudFault) error {
	baseline, err := s.startBaseline(ctx, who)
	if err != nil {
		return err
	}
	defer baseline.Kill()
	s.cloud.SetFaults(fault.faults)
	defer s.cloud.SetFaults(fakecloud.Faults{})
	return errors.Join(sleep(ctx, faultLasts), stillRuns(baseline.Process))
}
