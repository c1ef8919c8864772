package main

import (
	"context"
	"debug/buildinfo"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/yc-node/yc-node/test/fakecloud"
	"github.com/yc-node/yc-node/test/harness"
)

const cloudLatency = 20 * time.Millisecond

// stage is a scenario's own control plane and cloud. Our programs and the
// baseline take turns on it, since each would do the other's work.
type stage struct {
	*bench
	cloud     *fakecloud.Cloud
	cluster   *harness.Cluster
	version   string // the API server's
	hasPolicy bool
	workers   int // how many it has ever had
	// stopObserving keeps a watch from complaining when the API server goes.
	stopObserving func()
}

func (b *bench) open(ctx context.Context, options harness.Options) (*stage, error) {
	cloud, err := fakecloud.Start(fakecloud.Options{})
	if err != nil {
		return nil, err
	}
	cloud.SetLatency(cloudLatency)
	cluster, err := harness.Start(ctx, options)
	if err != nil {
		cloud.Close()
		return nil, err
	}
	s := &stage{bench: b, cloud: cloud, cluster: cluster, stopObserving: func() {}}
	version, err := cluster.Client.Discovery().ServerVersion()
	if err == nil {
		s.version = strings.TrimPrefix(version.GitVersion, "v")
		err = s.setPolicy(ctx, true)
	}
	if err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

func (s *stage) close() {
	s.stopObserving()
	// Files that stay behind spoil no figure.
	if err := s.cluster.Stop(); err != nil {
		fmt.Fprintln(os.Stderr, err)
	}
	s.cloud.Close()
}

// startAgents returns once each worker's agent is ready.
func (s *stage) startAgents(ctx context.Context, workers []*worker, args ...string) error {
	return prepare(ctx, workers, func(ctx context.Context, w *worker) (err error) {
		w.agent, err = s.cluster.StartAgent(ctx, w.vm, harness.Launch{Binary: s.agent, Args: args})
		if err != nil {
			return err
		}
		return w.agent.WaitReady(ctx)
	})
}

func (s *stage) launchPruner(ctx context.Context, args ...string) (*harness.Program, error) {
	host := s.cloud.AddVM(fakecloud.Spec{Folder: harness.PrunerHostFolder, ServiceAccount: fakecloud.DefaultAccount})
	host.SetMetadataLatency(cloudLatency)
	return s.cluster.StartPruner(ctx, s.cloud, harness.Launch{
		Binary: s.pruner, Host: host, Args: append(args, "--folder-id="+fakecloud.DefaultFolder),
	})
}

// startPruner returns once the pruner leads and trusts its listing.
func (s *stage) startPruner(ctx context.Context, args ...string) (*harness.Program, error) {
	pruner, err := s.launchPruner(ctx, args...)
	if err != nil {
		return nil, err
	}
	if err := pruner.WaitReady(ctx); err != nil {
		return nil, err
	}
	return pruner, poll(ctx, 100*time.Millisecond, "the pruner's first listing", func() (bool, error) { return trusts(pruner) })
}

// trusts reports whether the pruner's last listing was complete and trusted.
func trusts(pruner *harness.Program) (bool, error) {
	families, err := pruner.Metrics()
	folders := families["yc_node_pruner_listing_believable"].GetMetric()
	return len(folders) == 1 && folders[0].GetGauge().GetValue() == 1, err
}

// baseline is the running upstream controllers.
type baseline struct {
	*harness.Process
	version, settings string
}

// startBaseline returns once the controllers run on a full cache. As an
// administrator, they are exempt from the API server's flow control.
func (s *stage) startBaseline(ctx context.Context, who contender, args ...string) (*baseline, error) {
	build, err := buildinfo.ReadFile(s.baseline)
	if err != nil {
		return nil, fmt.Errorf("reading the baseline, which make bench builds: %w", err)
	}
	process, err := s.cluster.StartProcess([]string{"IAM_TOKEN=" + s.cloud.IssueIAMToken(fakecloud.DefaultAccount)}, s.baseline,
		append(args, fmt.Sprint("-tuned=", who == tunedUpstream), "-kubeconfig="+s.cluster.AdminKubeconfig, "-endpoint="+s.cloud.Endpoint(), "-folder-id="+fakecloud.DefaultFolder)...)
	if err != nil {
		return nil, err
	}
	b := &baseline{Process: process}
	for _, module := range build.Deps {
		if module.Path == "k8s.io/cloud-provider" {
			b.version = module.Version
		}
	}
	return b, poll(ctx, 10*time.Millisecond, "the baseline to start", func() (started bool, _ error) {
		b.settings, started = strings.CutSuffix(process.Stdout(), "\n")
		return started, stillRuns(process)
	})
}

// stillRuns keeps a dead program's silence from passing for a good figure.
func stillRuns(p *harness.Process) error {
	if p.Running() {
		return nil
	}
	logs := p.Logs()
	return fmt.Errorf("%s exited with code %d:\n%s", p, p.ExitCode(), logs[max(0, len(logs)-2000):])
}
