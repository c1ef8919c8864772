// Package daemon wires up what every daemon runs beside its loop: health,
// metrics, Events, systemd, and the kubeconfig's reload.
package daemon

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/sync/errgroup"

	"github.com/yc-node/yc-node/internal/cli"
	"github.com/yc-node/yc-node/internal/kube"
	"github.com/yc-node/yc-node/internal/reason"
	"github.com/yc-node/yc-node/internal/report"
	"github.com/yc-node/yc-node/pkg/health"
)

// stuckAfter is longer than any turn of a loop, whose calls all have deadlines.
const stuckAfter = 3 * time.Minute

// Daemon is what a loop is given.
type Daemon struct {
	Log *slog.Logger
	// Metrics puts the program's name before each metric's.
	Metrics  prometheus.Registerer
	Client   *kube.Client
	Reporter *report.Reporter
	Health   *health.State
}

// Run runs work until ctx ends or work fails.
func Run(ctx context.Context, program cli.Program, flags cli.Flags, reasons reason.Catalogue, work func(context.Context, Daemon) error) error {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	d := Daemon{
		Log:     flags.Logger(),
		Metrics: prometheus.WrapRegistererWithPrefix(strings.ReplaceAll(program.Name, "-", "_")+"_", registry),
		Health:  health.NewState(stuckAfter),
	}
	promauto.With(d.Metrics).NewGauge(prometheus.GaugeOpts{
		Name: "build_info", Help: "Always 1, with the version as a label.", ConstLabels: prometheus.Labels{"version": program.Version},
	}).Set(1)

	var err error
	d.Client, err = kube.Connect(flags.Cluster(program), d.Metrics)
	if err != nil {
		return err
	}
	d.Metrics.MustRegister(newCertificateCollector(d.Client))
	group, ctx := errgroup.WithContext(ctx)
	if flags.ListenAddress != "" {
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", flags.ListenAddress)
		if err != nil {
			return fmt.Errorf("--listen-address: %w", err)
		}
		group.Go(func() error { return serve(ctx, listener, d.Health.Handler(registry)) })
	}

	events := report.NewEvents(d.Client, program.Name, reasons, d.Log)
	publish := events.Publish
	if flags.DryRun {
		publish = nil
	}
	d.Reporter = report.New(d.Log, d.Metrics, reasons, publish)
	// Events outlive the work, so that its last change is still reported.
	working, finished := context.WithCancel(context.WithoutCancel(ctx))
	group.Go(func() error { events.Run(working); return nil })
	group.Go(func() error { d.Health.NotifySystemd(ctx, d.Log); return nil })
	group.Go(func() error { d.Client.FollowKubeconfig(ctx, d.Log); return nil })
	group.Go(func() error {
		defer finished()
		d.Log.Info("starting", "version", program.Version, "apiServer", d.Client.Server(), "dryRun", flags.DryRun)
		return work(ctx, d)
	})
	if err := group.Wait(); err != nil {
		return err
	}
	d.Log.Info("stopped")
	return nil
}

func serve(ctx context.Context, listener net.Listener, handler http.Handler) error {
	server := &http.Server{Handler: handler, ReadHeaderTimeout: 5 * time.Second, WriteTimeout: 30 * time.Second, IdleTimeout: 2 * time.Minute}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return fmt.Errorf("serving health and metrics: %w", err)
	}
	return nil
}
