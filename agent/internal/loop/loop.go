// Package loop keeps the agent's Node converged: it observes, has the writer
// decide and apply, and reports.
package loop

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/yc-node/yc-node/agent/internal/apply"
	"github.com/yc-node/yc-node/agent/internal/declare"
	"github.com/yc-node/yc-node/agent/internal/host"
	"github.com/yc-node/yc-node/agent/internal/plan"
	"github.com/yc-node/yc-node/internal/backoff"
	"github.com/yc-node/yc-node/internal/daemon"
	"github.com/yc-node/yc-node/internal/filewatch"
	"github.com/yc-node/yc-node/internal/kube"
	"github.com/yc-node/yc-node/internal/reason"
	"github.com/yc-node/yc-node/pkg/metadata"
)

const (
	// idleTurn is how often the loop turns with nothing to do, to show that it can.
	idleTurn = 30 * time.Second
	// turnTimeout bounds the writes of one turn.
	turnTimeout = time.Minute
	// quietFailures is how many passing write failures go without a Warning.
	quietFailures = 3
)

// Options says what the loop works on.
type Options struct {
	NodeName string
	Metadata *metadata.Client
	Settings plan.Settings
	// Config is what ConfigPath held at the start.
	ConfigPath string
	Config     declare.Config
	DryRun     bool
}

type loop struct {
	daemon.Daemon
	Options
	sources *sources
	host    *host.Observer
	writer  *apply.Writer

	// retry is nil unless the last turn's write failed.
	retry    wait.DelayFunc
	failures int
	status   string

	metadataUp, initialized prometheus.Gauge
}

// Run keeps the Node converged until ctx ends.
func Run(ctx context.Context, d daemon.Daemon, options Options) error {
	sources := &sources{woken: make(chan struct{}, 1), latest: snapshot{config: options.Config}}
	l := &loop{
		Daemon: d, Options: options, sources: sources,
		host:   host.NewObserver(sources.wake),
		writer: &apply.Writer{API: d.Client, DryRun: options.DryRun},
		metadataUp: promauto.With(d.Metrics).NewGauge(prometheus.GaugeOpts{
			Name: "metadata_up", Help: "1 if the last metadata reply was whole and valid.",
		}),
		initialized: promauto.With(d.Metrics).NewGauge(prometheus.GaugeOpts{
			Name: "node_initialized", Help: "1 if the Node has a providerID and no uninitialized taint.",
		}),
	}
	defer l.host.Close()

	var watchers sync.WaitGroup
	defer watchers.Wait()
	watchers.Go(func() { options.Metadata.Follow(ctx, sources.setVM) })
	watchers.Go(func() { kube.WatchNodes(ctx, d.Client, d.Log, options.NodeName, sources) })
	if options.ConfigPath != "" {
		watchers.Go(func() { l.followConfig(ctx) })
	}

	timer := time.NewTimer(idleTurn)
	for {
		d.Health.Beat()
		woken := sources.woken
		if l.retry != nil {
			woken = nil // No news shortens the wait after a failed write.
		}
		select {
		case <-ctx.Done():
			return nil
		case <-woken:
		case <-timer.C:
		}
		timer.Reset(l.turn(ctx))
	}
}

func (l *loop) followConfig(ctx context.Context) {
	filewatch.Follow(ctx, l.Log, []string{l.ConfigPath}, func() {
		config, err := declare.ReloadConfig(l.ConfigPath, l.sources.snapshot().config)
		changed := l.sources.setConfig(config, err)
		if changed {
			l.Log.Info("reloaded the config file", "path", l.ConfigPath)
		}
	})
}

// turn converges the Node once, and returns how long to wait unless woken.
func (l *loop) turn(ctx context.Context) time.Duration {
	seen := l.sources.snapshot()
	if !seen.vmAsked {
		return idleTurn
	}
	var warnings []reason.Notice
	pause := idleTurn
	if seen.vmFault != nil || seen.node == nil {
		l.failures, l.retry = 0, nil
	}
	// Rule 7: while metadata is in doubt nothing is written, not even a repair.
	if seen.vmFault != nil {
		warnings = append(warnings, l.notice(seen.node, reason.MetadataUnavailable,
			fmt.Sprintf("Cannot use the VM's metadata: %v. The Node is left unchanged, and the agent keeps trying.", seen.vmFault)))
	} else if seen.node != nil {
		seen.node, warnings, pause = l.converge(ctx, seen)
	}
	if seen.configFault != nil {
		warnings = append(warnings, l.notice(seen.node, reason.ConfigInvalid,
			fmt.Sprintf("The config file cannot be reloaded, so the last good one stays in force. Correct it: %v", seen.configFault)))
	}
	if message := l.Client.CertificateWarning(); message != "" {
		warnings = append(warnings, l.notice(seen.node, reason.CertificateExpiring, message))
	}
	if ctx.Err() == nil {
		l.Reporter.Standing("loop", warnings)
		l.showState(seen)
	}
	return pause
}

func (l *loop) converge(ctx context.Context, seen snapshot) (*corev1.Node, []reason.Notice, time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, turnTimeout)
	defer cancel()
	result, err := l.writer.Converge(ctx, seen.node, func(node *corev1.Node) plan.Input {
		in := plan.Input{Node: node, VM: seen.vm, Config: seen.config, Settings: l.Settings, Now: time.Now()}
		in.Host = l.host.Observe(ctx, in.Needs())
		return in
	})
	if result.Node != seen.node {
		l.sources.Put(l.sources.Keep(result.Node))
	}
	for _, n := range describe(result.Done) {
		l.Reporter.Changed(l.notice(result.Node, n.Reason, n.Message))
	}
	if err != nil && !errors.Is(ctx.Err(), context.Canceled) {
		return result.Node, append(result.Warnings, l.failed(result.Node, err)...), l.retryAfter(err)
	}
	l.failures, l.retry = 0, nil
	if result.Revisit.IsZero() {
		return result.Node, result.Warnings, idleTurn
	}
	return result.Node, result.Warnings, min(time.Until(result.Revisit), idleTurn)
}

// failed logs a write failure that may pass, and makes a Warning of one that lasts.
func (l *loop) failed(node *corev1.Node, err error) []reason.Notice {
	fix := "Check the API server and the way to it."
	if kube.IsRefusal(err) || apierrors.IsUnauthorized(err) {
		fix = "Check that the agent's credential is valid and is this node's own: `yc-node-agent doctor` shows its rights."
	} else if l.failures++; l.failures <= quietFailures {
		l.Log.Info("a write failed, and will be tried again", "node", l.NodeName, "error", err)
		return nil
	}
	warning := l.notice(node, reason.WriteFailed, fmt.Sprintf("The agent cannot update its Node, and keeps trying. %s The error: %v", fix, err))
	warning.Subject = fix
	return []reason.Notice{warning}
}

func (l *loop) retryAfter(err error) time.Duration {
	if l.retry == nil {
		l.retry = backoff.Forever().DelayFunc()
	}
	seconds, _ := apierrors.SuggestsClientDelay(err)
	return min(max(l.retry(), time.Duration(seconds)*time.Second), idleTurn)
}

func (l *loop) notice(node *corev1.Node, why reason.Reason, message string) reason.Notice {
	n := reason.Notice{Reason: why, Message: message, Node: l.NodeName}
	if node != nil {
		n.UID = node.UID
	}
	return n
}

func (l *loop) showState(seen snapshot) {
	var status string
	metadataUp, initialized := 1.0, 0.0
	switch {
	case !seen.synced:
		status = "waiting for the API server"
	case seen.node == nil:
		status = fmt.Sprintf("waiting for the kubelet to register the Node %s; if it has another name, set --node-name", l.NodeName)
	case plan.Uninitialized(seen.node) || seen.node.Spec.ProviderID == "":
		status = fmt.Sprintf("the Node %s is not initialized; see its Events", l.NodeName)
	default:
		status, initialized = fmt.Sprintf("the Node %s is initialized", l.NodeName), 1
	}
	if seen.vmFault != nil {
		status, metadataUp = "waiting for metadata: "+seen.vmFault.Error(), 0
	}
	l.metadataUp.Set(metadataUp)
	l.initialized.Set(initialized)
	l.Health.Set(seen.synced && seen.vmFault == nil, status)
	if status != l.status && seen.vmFault == nil {
		l.Log.Info(status, "node", l.NodeName)
	}
	l.status = status
}
