package main

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/yc-node/yc-node/internal/daemon"
	"github.com/yc-node/yc-node/internal/leader"
	"github.com/yc-node/yc-node/pkg/inventory"
	"github.com/yc-node/yc-node/pruner/internal/cluster"
	"github.com/yc-node/yc-node/pruner/internal/loop"
	"github.com/yc-node/yc-node/pruner/internal/settings"
	"github.com/yc-node/yc-node/pruner/internal/verdict"
)

const (
	// safeSilence spans two of a kubelet's renewals, 10 s apart, with room to spare.
	safeSilence = 25 * time.Second
	parallel    = 8
)

// run wires the daemon up: it finds the folders and the Nodes, and then leads or stands by.
func run(ctx context.Context, d daemon.Daemon, s settings.Settings) error {
	metrics := loop.NewMetrics(d.Metrics, s.DryRun)
	s.Cloud.CountCalls(d.Metrics)
	cloud := inventory.New(s.Cloud.Options)
	defer cloud.Close()

	ctx, stop := context.WithCancel(ctx)
	view := cluster.New(d.Client)
	var watching sync.WaitGroup
	defer watching.Wait()
	defer stop()
	watching.Go(func() { view.Watch(ctx, d.Log) })
	watching.Go(func() { d.WatchCertificate(ctx) })

	folders := s.Cloud.AwaitFolders(ctx, d)
	if folders == nil {
		return nil
	}
	d.Health.Set(false, "listing Nodes")
	select {
	case <-ctx.Done():
		return nil
	case <-view.Synced():
	}

	config := loop.Config{
		Rules: s.Rules, Folders: folders, DryRun: s.DryRun, Cloud: cloud, Cluster: view,
		Changed: d.Reporter.Changed, Log: d.Log, Now: time.Now, Parallel: parallel,
	}
	if s.DryRun || !s.Election.Enabled {
		config.Writer = view.Writer(cluster.NoFence, d.Log)
		config.Handover = loop.NoHandover{}
		lead(ctx, d, metrics, config, func() bool { return true })
		return nil
	}
	d.Health.Set(true, "standing by")
	return s.Election.Run(ctx, d.Client, d.Log, func(ctx context.Context, term *leader.Term) {
		config.Writer = view.Writer(term.Fence, d.Log)
		config.Handover = term
		lead(ctx, d, metrics, config, term.IsLeading)
	})
}

// lead serves one term.
func lead(ctx context.Context, d daemon.Daemon, metrics *loop.Metrics, config loop.Config, isLeading func() bool) {
	d.Log.Info("leading", "folders", config.Folders)
	d.Health.Set(true, "leading")
	d.Health.Beat()
	metrics.Lead(config.Folders)
	loop.New(config).Run(ctx, func(state loop.State) {
		d.Health.Beat()
		if isLeading() {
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

func warnOfShortWaits(log *slog.Logger, rules verdict.Rules) {
	if rules.GracePeriod < safeSilence {
		log.Warn("with --grace-period under 25s, a live kubelet can look silent")
	}
	if rules.OutOfServiceAfter > 0 && rules.OutOfServiceAfter < safeSilence {
		log.Warn("with --out-of-service-after under 25s, a live kubelet can look silent")
	}
}
