package main

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/yc-node/yc-node/internal/backoff"
	"github.com/yc-node/yc-node/internal/daemon"
	"github.com/yc-node/yc-node/pkg/inventory"
	"github.com/yc-node/yc-node/pruner/internal/cluster"
	"github.com/yc-node/yc-node/pruner/internal/explain"
	"github.com/yc-node/yc-node/pruner/internal/leader"
	"github.com/yc-node/yc-node/pruner/internal/loop"
	"github.com/yc-node/yc-node/pruner/internal/verdict"
)

const (
	// safeSilence spans two of a kubelet's renewals, 10 s apart, with room to spare.
	safeSilence = 25 * time.Second
	parallel    = 8
)

// run wires the daemon up: it finds the folders and the Nodes, and then leads or stands by.
func run(ctx context.Context, d daemon.Daemon, pruner explain.Pruner, dryRun bool) error {
	metrics := loop.NewMetrics(d.Metrics)
	pruner.Cloud.OnCall = countCalls(d.Metrics)
	cloud := inventory.New(pruner.Cloud)
	defer cloud.Close()

	ctx, stop := context.WithCancel(ctx)
	view := cluster.New(d.Client)
	var watching sync.WaitGroup
	defer watching.Wait()
	defer stop()
	watching.Go(func() { view.Watch(ctx, d.Log) })
	watching.Go(func() { d.WatchCertificate(ctx) })

	folders := awaitFolders(ctx, d, pruner)
	if folders == nil {
		return nil
	}
	d.Health.Set(false, "listing Nodes")
	select {
	case <-ctx.Done():
		return nil
	case <-view.Synced():
	}

	lead := func(ctx context.Context, writer loop.Writer, leading func() bool) {
		d.Log.Info("leading", "folders", folders)
		d.Health.Set(true, "leading")
		d.Health.Beat()
		metrics.Lead(folders)
		loop.New(loop.Config{
			Rules: pruner.Rules, Folders: folders, Cloud: cloud, Cluster: view, Writer: writer,
			Changed: d.Reporter.Changed, Now: time.Now, Parallel: parallel,
		}).Run(ctx, func(state loop.State) {
			d.Health.Beat()
			if leading() {
				metrics.Show(state)
				d.Reporter.Standing("loop", state.Warnings)
			}
		})
		d.Log.Info("no longer leading")
		d.Health.Set(true, "standing by")
		d.Health.Rest()
		metrics.StandBy()
		d.Reporter.Standing("loop", nil)
	}
	always := func() bool { return true }
	switch {
	case dryRun:
		lead(ctx, loop.DryRun{}, always)
	case pruner.LeaseNamespace == "":
		lead(ctx, view.Writer(cluster.NoFence), always)
	default:
		d.Health.Set(true, "standing by")
		return leader.Run(ctx, d.Client, pruner.LeaseNamespace, d.Log, func(ctx context.Context, term *leader.Term) {
			lead(ctx, view.Writer(term.Fence), term.Holds)
		})
	}
	return nil
}

// awaitFolders outlasts a metadata service that is down. It returns nil if ctx ends.
func awaitFolders(ctx context.Context, d daemon.Daemon, pruner explain.Pruner) (folders []string) {
	var told string
	_ = backoff.Forever().DelayFunc().Until(ctx, true, true, func(ctx context.Context) (bool, error) {
		var err error
		if folders, err = pruner.Folders(ctx); err != nil && err.Error() != told && ctx.Err() == nil {
			told = err.Error()
			d.Log.Warn("waiting to learn the folder; pass --folder-id to do without metadata", "error", err)
			d.Health.Set(false, told)
		}
		return err == nil, nil
	})
	return folders
}

func countCalls(metrics prometheus.Registerer) func(method, code string) {
	calls := promauto.With(metrics).NewCounterVec(prometheus.CounterOpts{
		Name: "cloud_calls_total", Help: "Calls to the cloud's API, by method and gRPC code.",
	}, []string{"method", "code"})
	calls.WithLabelValues("List", "OK")
	return func(method, code string) { calls.WithLabelValues(method, code).Inc() }
}

func warnOfRisks(log *slog.Logger, credential inventory.Credential, rules verdict.Rules) {
	log.Info("using " + credential.String())
	if credential.Kind == inventory.OAuthToken {
		log.Warn("OAuth tokens are deprecated; use a service account with the role compute.auditor")
	}
	if credential.Kind == inventory.IAMToken {
		log.Warn("an IAM token expires within 12 hours, and the pruner cannot renew it; use a service account")
	}
	if rules.GracePeriod < safeSilence {
		log.Warn("with --grace-period under 25s, a live kubelet can look silent")
	}
	if rules.OutOfServiceAfter > 0 && rules.OutOfServiceAfter < safeSilence {
		log.Warn("with --out-of-service-after under 25s, a live kubelet can look silent")
	}
}
