package main

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"github.com/yc-node/yc-node/test/fakecloud"
	"github.com/yc-node/yc-node/test/harness"
)

// Shorter than in a real cluster, so that the demo takes little over a minute.
const (
	interval    = time.Second
	gracePeriod = 5 * time.Second
	leasePeriod = time.Second
)

// worker is a VM and what runs on it.
type worker struct {
	vm      *fakecloud.VM
	agent   *harness.Program
	kubelet *harness.Kubelet
}

// powerOff ends what runs on the VM.
func (w *worker) powerOff() {
	w.kubelet.Stop()
	w.agent.Kill()
}

// stage is all that the scenes play on.
type stage struct {
	bin     string
	cloud   *fakecloud.Cloud
	cluster *harness.Cluster
	watcher *harness.TaintWatcher
	nodes   *nodeView
	workers []*worker
	pruner  *harness.Program
	// controller is nil until its first scene.
	controller *harness.Program
}

func (s *stage) open(ctx context.Context) error {
	root, err := harness.Root()
	if err != nil {
		return err
	}
	s.bin = filepath.Join(root, "bin")

	fmt.Println("Starting etcd, kube-apiserver and a fake Yandex Cloud on 127.0.0.1 ...")
	s.cloud, err = fakecloud.Start(fakecloud.Options{})
	if err != nil {
		return err
	}
	s.cluster, err = harness.Start(ctx, harness.Options{})
	if err != nil {
		return err
	}
	s.watcher, err = s.cluster.WatchTaints(ctx)
	if err != nil {
		return err
	}
	s.nodes, err = watchNodes(ctx, s.cluster.Client)
	if err != nil {
		return err
	}

	fmt.Println("Starting bin/yc-node-agent on each of three VMs, and one bin/yc-node-pruner. Kubelets are simulated.")
	for i, zone := range []string{"ru-central1-a", "ru-central1-b", "ru-central1-d"} {
		w := &worker{vm: s.cloud.AddVM(fakecloud.Spec{Name: fmt.Sprintf("worker-%d", i+1), Zone: zone})}
		w.agent, err = s.cluster.StartAgent(ctx, w.vm, harness.Launch{Binary: filepath.Join(s.bin, harness.AgentName)})
		if err != nil {
			return err
		}
		s.workers = append(s.workers, w)
	}
	s.pruner, err = s.startPruner(ctx, "")
	if err != nil {
		return err
	}
	fmt.Printf("Shortened: --interval=%s (from 10s), --grace-period=%s (30s), --min-node-age=0 (2m), kubelet heartbeats %s (10s).\n",
		interval, gracePeriod, leasePeriod)
	for _, program := range s.programs() {
		if err := program.WaitReady(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (s *stage) startPruner(ctx context.Context, command string) (*harness.Program, error) {
	return s.cluster.StartPruner(ctx, s.cloud, harness.Launch{
		Binary:  filepath.Join(s.bin, harness.PrunerName),
		Command: command,
		Args:    []string{"--interval=" + interval.String(), "--grace-period=" + gracePeriod.String(), "--min-node-age=0"},
	})
}

// close also suits a stage that opened only in part.
func (s *stage) close() error {
	if s.cloud != nil {
		defer s.cloud.Close()
	}
	if s.cluster == nil {
		return nil
	}
	return s.cluster.Stop()
}

func (s *stage) programs() []*harness.Program {
	programs := []*harness.Program{s.pruner}
	if s.controller != nil {
		programs = append(programs, s.controller)
	}
	for _, w := range s.workers {
		programs = append(programs, w.agent)
	}
	return programs
}

func (s *stage) logs() string {
	var logs strings.Builder
	for _, program := range s.programs() {
		fmt.Fprintf(&logs, "\n--- %s\n%s", program, program.Logs())
	}
	return logs.String()
}

func (s *stage) holdOpen(ctx context.Context) error {
	kubectl, err := harness.Tool("kubectl")
	if err != nil {
		return err
	}
	fmt.Printf(`
The cluster stays up until Ctrl-C. In another terminal:

  export KUBECONFIG=%s
  %[2]s get nodes -o wide
  %[2]s get events
`, s.cluster.AdminKubeconfig, kubectl)
	<-ctx.Done()
	return nil
}
