package control

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/yc-node/yc-node/controller/internal/fleet"
	"github.com/yc-node/yc-node/internal/daemon"
	"github.com/yc-node/yc-node/internal/reason"
)

const (
	// stepTimeout bounds a Step, whose calls each have a deadline too.
	stepTimeout = 2 * time.Minute
	// shortestPause makes one Step of changes that come within moments.
	shortestPause = 20 * time.Millisecond
	// beatEvery lets the loop show that it turns, whatever --interval is.
	beatEvery = 10 * time.Second
)

// Named is a controller with the name that --controllers gives it.
type Named struct {
	Name string
	Controller
	// News, if not nil, signals a change in something that only this controller watches.
	News <-chan struct{}
}

// Nodes is the cache of the cluster's Nodes.
type Nodes interface {
	All() []*corev1.Node
	// Changes returns a new channel that signals each change.
	Changes(ctx context.Context) <-chan struct{}
}

// Runner runs the controllers for one term. Each has a goroutine of its own, so a
// slow call of one delays no other.
type Runner struct {
	daemon.Daemon
	Controllers []Named
	Nodes       Nodes
	List        func(context.Context) *fleet.Inventory
	Interval    time.Duration
	DryRun      bool
	Gauges      *Metrics

	inventory atomic.Pointer[fleet.Inventory]
}

// worker is the goroutine of one controller.
type worker struct {
	Named
	listed chan struct{}
	// busySince is nil between Steps.
	busySince atomic.Pointer[time.Time]
}

// Run lists the cloud every interval, and steps each controller whenever anything
// that it reads has changed, until ctx ends.
func (r *Runner) Run(ctx context.Context) {
	var running sync.WaitGroup
	workers := make([]*worker, len(r.Controllers))
	for i, controller := range r.Controllers {
		workers[i] = &worker{Named: controller, listed: make(chan struct{}, 1)}
		running.Go(func() { r.work(ctx, workers[i]) })
	}
	running.Go(func() { wait.UntilWithContext(ctx, func(context.Context) { r.beat(workers) }, beatEvery) })
	wait.NonSlidingUntilWithContext(ctx, func(ctx context.Context) { r.list(ctx, workers) }, r.Interval)
	running.Wait()

	r.Reporter.Standing("listings", nil)
	for _, w := range workers {
		r.Reporter.Standing(w.Name, nil)
	}
}

func (r *Runner) list(ctx context.Context, workers []*worker) {
	inventory := r.List(ctx)
	if ctx.Err() != nil {
		return
	}
	r.inventory.Store(inventory)
	var warnings []reason.Notice
	for _, problem := range inventory.Problems() {
		warnings = append(warnings, problem.Notice())
	}
	r.Reporter.Standing("listings", warnings)
	r.Gauges.showListings(inventory)
	for _, w := range workers {
		Signal(w.listed)
	}
}

// beat stops once a Step has outlived its deadline, which makes liveness fail.
func (r *Runner) beat(workers []*worker) {
	for _, w := range workers {
		if since := w.busySince.Load(); since != nil && time.Since(*since) > stepTimeout {
			return
		}
	}
	r.Health.Beat()
}

func (r *Runner) work(ctx context.Context, w *worker) {
	nodesChanged, news := r.Nodes.Changes(ctx), w.News
	if r.DryRun {
		// A plan remembers nothing, so each costs reads. One an interval is enough.
		nodesChanged, news = nil, nil
	}
	var due <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-w.listed:
		case <-nodesChanged:
		case <-news:
		case <-due:
		}
		inventory := r.inventory.Load()
		if inventory == nil {
			continue
		}
		result := r.step(ctx, w, fleet.NewView(inventory, r.Nodes.All()))
		if ctx.Err() != nil {
			return
		}
		r.Reporter.Standing(w.Name, result.Warnings)
		r.Gauges.showCounts(w.Name, result.Counts)
		due = nil
		if !result.Next.IsZero() {
			due = time.After(time.Until(result.Next))
		}
		time.Sleep(shortestPause)
	}
}

func (r *Runner) step(ctx context.Context, w *worker, view *fleet.View) Result {
	w.busySince.Store(new(time.Now()))
	defer w.busySince.Store(nil)
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	if !r.DryRun {
		return w.Step(ctx, view)
	}

	var result Result
	rows, err := w.Plan(ctx, view)
	if err != nil {
		result.Warn(reason.Notice{Reason: reason.ReadFailed, Subject: w.Name, Message: fmt.Sprintf("The controller %s cannot make its plan: %v", w.Name, err)})
	}
	for _, row := range rows {
		if row.Change != "" {
			r.Reporter.Changed(reason.Notice{Reason: row.Change, About: row.About, Message: row.Message})
		}
		result.Warn(reason.Notice{Reason: row.Warning, About: row.About, Message: row.Message, Subject: string(row.Warning)})
	}
	return result
}

// Signal wakes the reader of a channel that has room for one, without waiting.
func Signal(channel chan<- struct{}) {
	select {
	case channel <- struct{}{}:
	default:
	}
}
