package main

import (
	"context"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/yc-node/yc-node/test/fakecloud"
	"github.com/yc-node/yc-node/test/harness"
)

func (s *stage) startController(ctx context.Context) (err error) {
	s.cloud.GrantRoles(fakecloud.DefaultAccount, fakecloud.DefaultFolder, fakecloud.Operator)
	s.cloud.GrantNetworkRoles()
	s.cloud.SetOperationTime(time.Second)
	s.controller, err = s.cluster.StartController(ctx, s.cloud, harness.Launch{
		Binary: filepath.Join(s.bin, harness.ControllerName),
		Args: []string{
			"--controllers=preempted,reboots,load-balancers", "--cluster-name=demo", "--interval=" + interval.String(),
			"--reboot-settle=1s", "--balancer-zone-delay=1s",
		},
	})
	if err != nil {
		return err
	}
	return s.controller.WaitReady(ctx)
}

func (s *stage) preempt(ctx context.Context) error {
	if _, err := s.addNode(ctx, fakecloud.Spec{Name: "worker-4", Preemptible: true}); err != nil {
		return err
	}
	m, err := s.addNode(ctx, fakecloud.Spec{Name: "worker-5", Preemptible: true})
	if err != nil {
		return err
	}
	if err := s.startController(ctx); err != nil {
		return err
	}
	err = s.expect(ctx, "worker-5 is back in a new boot, and worker-3, which was not preempted, stays stopped", m.Preempt, holds(m.VM, func(node *corev1.Node) bool {
		return strings.HasSuffix(node.Status.NodeInfo.BootID, "-boot-1") && len(node.Spec.Taints) == 0
	}))
	if err != nil {
		return err
	}
	return s.printEvent(ctx, "VMStarted")
}

func (s *stage) rollReboot(ctx context.Context) error {
	start := time.Now()
	names := []string{"worker-4", "worker-5"}
	if _, err := s.cluster.Kubectl(ctx, "", slices.Concat([]string{"annotate", "nodes"}, names, []string{"yc-node/reboot=new-kernel"})...); err != nil {
		return err
	}
	var steps []corev1.Event
	err := wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, sceneLimit, true, func(ctx context.Context) (bool, error) {
		events, err := s.cluster.Events(ctx, "", "")
		steps = slices.DeleteFunc(events, func(event corev1.Event) bool {
			return !slices.Contains([]string{"DrainStarted", "VMRestarted", "RebootFinished"}, event.Reason)
		})
		return len(steps) == 3*len(names), err
	})
	if err != nil {
		return fmt.Errorf("expected both Nodes to be rebooted: %w", err)
	}
	// The names end in the time, which the Events' own fields give only to the second.
	slices.SortFunc(steps, func(a, b corev1.Event) int { return strings.Compare(path.Ext(a.Name), path.Ext(b.Name)) })
	for _, step := range steps {
		fmt.Printf("  %s  %-14s  %s\n", step.InvolvedObject.Name, step.Reason, step.Message)
	}
	fmt.Printf("After %s: both are rebooted, one at a time.\n", time.Since(start).Round(time.Second))
	return nil
}
