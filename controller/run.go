package main

import (
	"context"

	"github.com/yc-node/yc-node/controller/internal/cloud"
	"github.com/yc-node/yc-node/controller/internal/cluster"
	"github.com/yc-node/yc-node/controller/internal/control"
	"github.com/yc-node/yc-node/controller/internal/controllers"
	"github.com/yc-node/yc-node/controller/internal/fleet"
	"github.com/yc-node/yc-node/controller/internal/settings"
	"github.com/yc-node/yc-node/internal/daemon"
	"github.com/yc-node/yc-node/internal/leader"
	"github.com/yc-node/yc-node/pkg/cloudapi"
)

// run wires the daemon up: it finds the folders and the Nodes, and then leads or stands by.
func run(ctx context.Context, d daemon.Daemon, s settings.Settings) error {
	metrics := control.NewMetrics(d.Metrics, s.DryRun)
	s.Cloud.CountCalls(d.Metrics)
	conn := cloudapi.New(s.Cloud.Options)
	defer conn.Close()
	view, err := cluster.New(d.Client, s.Election.Namespace)
	if err != nil {
		return err
	}

	return d.WithNodes(ctx, view.Watch, view.Nodes.Synced(), s.Cloud.AwaitFolders, func(ctx context.Context, folders []string) error {
		return s.Lead(ctx, d, folders, nil, func(ctx context.Context, term leader.Leadership) {
			world := controllers.World{Cluster: view.Behind(term.Fence), Cloud: cloud.New(conn, term.Fence), Folders: folders, APIServer: d.Client.Server()}
			runner := &control.Runner{
				Daemon: d, Gauges: metrics, Nodes: view.Nodes, Interval: s.Interval, DryRun: s.DryRun,
				Controllers: controllers.New(ctx, s, world, d.Reporter.Changed),
				List:        func(ctx context.Context) *fleet.Inventory { return world.List(ctx, s.Fleet) },
			}
			metrics.Lead()
			defer metrics.StandBy()
			runner.Run(ctx)
		})
	})
}
