// Package loop runs one leader's term: it lists, gathers evidence, asks for
// verdicts and carries them out. It reaches the world through three interfaces
// and a clock, so a simulation can drive all of it.
package loop

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/yc-node/yc-node/internal/reason"
	"github.com/yc-node/yc-node/pkg/inventory"
	"github.com/yc-node/yc-node/pruner/internal/verdict"
)

// Cloud is the Compute API.
type Cloud interface {
	List(ctx context.Context, folder string) ([]inventory.VM, error)
	Get(ctx context.Context, id string) (inventory.VM, error)
	Named(ctx context.Context, folder, name string) (inventory.VM, error)
}

// Cluster reads Kubernetes.
type Cluster interface {
	// Nodes returns the cached Nodes by name, and Node one of them, or nil.
	Nodes() []*verdict.Node
	Node(name string) *verdict.Node
	// Refresh reads a Node past the cache, and into it.
	Refresh(ctx context.Context, name string) error
	Renewal(ctx context.Context, node string) (verdict.Renewal, error)
	Paused(ctx context.Context) (bool, error)
}

// Writer makes every write. A deletion and taints hold only for the very state
// of the Node that they are given.
type Writer interface {
	Delete(ctx context.Context, node *verdict.Node) error
	SetTaints(ctx context.Context, node *verdict.Node, taints []corev1.Taint) error
	SetLabels(ctx context.Context, node *verdict.Node, labels map[string]string) error
}

// Config is what a Pruner works with.
type Config struct {
	Rules   verdict.Rules
	Folders []string

	Cloud   Cloud
	Cluster Cluster
	Writer  Writer
	// Changed is told each change that was made.
	Changed func(reason.Notice)
	Now     func() time.Time
	// Parallel is how many listings, Lease reads or taints may be under way at once.
	Parallel int
}

// Pruner is one leader's memory. A new leader starts with none, which restarts
// every clock.
type Pruner struct {
	Config

	survey      *verdict.Survey
	nextListing time.Time
	evidence    map[types.UID]verdict.Evidence
	budgets     map[verdict.Charge]verdict.Budget
	nodeCount   int
	pause       verdict.Pause
	// announced holds the Nodes whose missing VM has had its Event. Unlike the
	// evidence, it outlasts a failed listing.
	announced map[types.UID]bool
	// taintFailures are from the last listing's taints.
	taintFailures []reason.Notice
	// badLookups counts those since the last listing that did not bear a charge out.
	badLookups int
}

// New returns a Pruner that has seen nothing.
func New(config Config) *Pruner {
	return &Pruner{Config: config, budgets: map[verdict.Charge]verdict.Budget{}}
}

// Step lists if that is due, acts on the Nodes that are due, and says how things stand.
func (p *Pruner) Step(ctx context.Context) State {
	if !p.Now().Before(p.nextListing) {
		p.nextListing = p.Now().Add(p.Rules.Interval)
		p.observe(ctx)
	}
	state := p.assess()
	if len(state.due) == 0 {
		return state
	}
	// A long queue gives way to the next listing, but a slow listing cannot starve it.
	giveWay := latest(p.nextListing, p.Now().Add(p.Rules.Interval/2))
	for _, name := range state.due {
		if ctx.Err() != nil || p.Now().After(giveWay) {
			break
		}
		p.settle(ctx, name)
	}
	return p.assess()
}

func (p *Pruner) judge(node *verdict.Node) verdict.Verdict {
	c := verdict.Case{Rules: p.Rules, Node: node, Survey: p.survey, Evidence: p.evidence[node.UID], Now: p.Now(), Pause: p.pause}
	if c.Evidence.Charge != verdict.NoCharge {
		c.BudgetFree = p.budgets[c.Evidence.Charge].Free(p.Rules.PerMinute(p.nodeCount), c.Now)
	}
	return verdict.Judge(c)
}

// each calls do with each index below n, up to Parallel at a time.
func (p *Pruner) each(n int, do func(i int)) {
	if p.Parallel <= 1 {
		for i := range n {
			do(i)
		}
		return
	}
	var group errgroup.Group
	group.SetLimit(p.Parallel)
	for i := range n {
		group.Go(func() error { do(i); return nil })
	}
	_ = group.Wait()
}

func latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
