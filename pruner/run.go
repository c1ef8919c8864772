package main

import (
	"context"
	"log/slog"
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

	view := cluster.New(d.Client)
	var published loop.Published

	return d.WithNodes(ctx, view.Watch, view.Synced(), s.Cloud.AwaitFolders, func(ctx context.Context, folders []string) error {
		return s.Lead(ctx, d, folders, published.JSON, func(ctx context.Context, term leader.Leadership) {
			pruner := loop.New(loop.Config{
				Rules: s.Rules, Folders: folders, DryRun: s.DryRun,
				Cloud: cloud, Cluster: view, Writer: view.Writer(term.Fence, d.Log), Handover: term,
				Changed: d.Reporter.Changed, Log: d.Log, Now: time.Now, Parallel: parallel,
			})
			metrics.Lead(folders)
			pruner.Run(ctx, func(state loop.State) {
				d.Health.Beat()
				if term.IsLeading() {
					metrics.Show(state)
					published.Set(state.Findings)
					d.Reporter.Standing("loop", state.Warnings)
				}
			})
			metrics.StandBy()
			published.Set(nil)
			d.Reporter.Standing("loop", nil)
		})
	})
}

func warnOfShortWaits(log *slog.Logger, rules verdict.Rules) {
	if rules.GracePeriod < safeSilence {
		log.Warn("with --grace-period under 25s, a live kubelet can look silent")
	}
	if rules.OutOfServiceAfter > 0 && rules.OutOfServiceAfter < safeSilence {
		log.Warn("with --out-of-service-after under 25s, a live kubelet can look silent")
	}
}
