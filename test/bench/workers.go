package main

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/yc-node/yc-node/test/fakecloud"
	"github.com/yc-node/yc-node/test/harness"
)

// leasePeriod is a real kubelet's.
const leasePeriod = 10 * time.Second

// worker is a VM, and what has been started on it.
type worker struct {
	name    string
	vm      *fakecloud.VM
	agent   *harness.Program
	kubelet *harness.Kubelet
}

// addWorkers creates VMs that have no Nodes yet.
func (s *stage) addWorkers(n int) []*worker {
	workers := make([]*worker, n)
	for i := range workers {
		s.workers++
		vm := s.cloud.AddVM(realisticVM(s.workers))
		vm.SetMetadataLatency(cloudLatency)
		workers[i] = &worker{name: vm.Name(), vm: vm}
	}
	return workers
}

// register creates the Node as a new VM's kubelet would: tainted, and with no images yet.
func (s *stage) register(ctx context.Context, w *worker) (*corev1.Node, error) {
	node, err := s.cluster.Client.CoreV1().Nodes().Create(ctx, harness.KubeletOptions{Name: w.name, Customize: describeHost}.Node(), metav1.CreateOptions{})
	if err != nil {
		return nil, fmt.Errorf("registering %s: %w", w.name, err)
	}
	return node, nil
}

// A trait sets an established Node apart from the usual one, which is Ready,
// fully labeled, and has a Lease that is not being renewed.
type trait func(*harness.KubeletOptions)

func notReady(o *harness.KubeletOptions) { o.NotReady = true }
func noLease(o *harness.KubeletOptions)  { o.NoLease = true }

func newToThePruner(o *harness.KubeletOptions) { delete(o.Labels, harness.PreemptibleLabel) }

func heartbeats(period time.Duration) trait {
	return func(o *harness.KubeletOptions) { o.Silent, o.LeasePeriod = false, period }
}

// establish gives workers the Nodes that they would have after long use.
func (s *stage) establish(ctx context.Context, workers []*worker, traits ...trait) error {
	return prepare(ctx, workers, func(ctx context.Context, w *worker) (err error) {
		options := harness.CompleteOn(w.vm)
		options.Customize = func(node *corev1.Node) {
			describeHost(node)
			describeUse(node)
		}
		for _, set := range traits {
			set(&options)
		}
		w.kubelet, err = s.cluster.StartKubelet(ctx, options)
		return err
	})
}

// killAgents leaves the workers' Nodes to whatever runs next.
func killAgents(workers []*worker) {
	for _, w := range workers {
		w.agent.Kill()
	}
}
