// Package loop runs one leader's term: it lists, gathers evidence, asks for
// verdicts and carries them out. It reaches the world through a few interfaces
// and a clock, so a simulation can drive all of it.
package loop

import (
	"context"
	"log/slog"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/types"

	"github.com/yc-node/yc-node/internal/listing"
	"github.com/yc-node/yc-node/internal/reason"
	"github.com/yc-node/yc-node/pruner/internal/journal"
	"github.com/yc-node/yc-node/pruner/internal/verdict"
)

// timeSlice is how long a step reads Leases, and how long it acts on due Nodes.
// What is left waits for the next step, so that neither queue delays the other.
const timeSlice = time.Second

// Config is what a Pruner works with.
type Config struct {
	Rules   verdict.Rules
	Folders []string
	// DryRun replaces the Writer and the Handover with ones that write nothing.
	DryRun bool

	Cloud    Cloud
	Cluster  Cluster
	Writer   Writer
	Handover Handover
	// Changed is told each change that was made.
	Changed func(reason.Notice)
	Log     *slog.Logger
	Now     func() time.Time
	// Parallel is how many listings, Lease reads or taints may be under way at once.
	Parallel int
}

// Pruner is one leader's memory. A new leader starts with no evidence, which
// restarts every clock. It inherits only the journal.
type Pruner struct {
	Config

	listings    *listing.Listings
	nextListing time.Time
	// onListings hands each round of listings to the tainter and the labeler.
	onListings func(context.Context, *listing.Listings)
	tainter    *tainter

	evidence map[types.UID]verdict.Evidence
	// unreadLeases names the suspects whose Leases this round has yet to read.
	unreadLeases []string
	// announced holds the Nodes whose missing VM has had its Event. Unlike the
	// evidence, it outlasts a failed listing.
	announced map[types.UID]bool
	// fruitlessLookups counts those since the last listing that confirmed nothing.
	fruitlessLookups int
	// awaitsAgentSince has the Nodes that are Ready in a boot that their agents have not recorded.
	awaitsAgentSince map[types.UID]time.Time
	// oldestFirst alternates between steps. See inTurn.
	oldestFirst bool

	journal   journal.Journal
	nodeCount int
	pause     verdict.Pause
}

// New returns a Pruner that has seen nothing.
func New(config Config) *Pruner {
	if config.DryRun {
		config.Writer = dryRun{}
		config.Handover = dryRun{}
	}
	inherited, err := journal.Parse(config.Handover.Inherited(), config.Now())
	if err != nil {
		config.Log.Warn("cannot read the last leader's journal, so the budget of deletions starts again from zero", "error", err)
	}
	p := &Pruner{Config: config, journal: inherited, tainter: &tainter{Config: config}}
	// Run moves this to the background.
	p.onListings = func(ctx context.Context, listings *listing.Listings) {
		p.tainter.taintAll(ctx, listings, func() bool { return false })
	}
	return p
}

// Step lists if that is due, reads some Leases, acts on some of the Nodes that are
// due, and says how things stand.
func (p *Pruner) Step(ctx context.Context) State {
	if began := p.Now(); !began.Before(p.nextListing) {
		p.observe(ctx)
		// A slow listing must leave time for the work that follows from it.
		p.nextListing = latest(began.Add(p.Rules.Interval), p.Now().Add(p.Rules.Interval/2))
	}
	p.readSomeLeases(ctx)
	p.reportUnconfirmed()

	state := p.assess()
	if len(state.due) == 0 {
		return state
	}
	p.oldestFirst = !p.oldestFirst
	end := p.Now().Add(timeSlice)
	for _, name := range inTurn(state.due, p.oldestFirst) {
		if ctx.Err() != nil || p.Now().After(end) {
			break
		}
		p.confirmAndApply(ctx, name)
	}
	return p.assess()
}

func (p *Pruner) judge(node *verdict.Node) verdict.Verdict {
	c := verdict.Case{Rules: p.Rules, Node: node, Listings: p.listings, Evidence: p.evidence[node.UID], Now: p.Now(), Pause: p.pause}
	if c.Evidence.State != verdict.NotSuspect {
		c.BudgetRoomAt = p.journal.Budget(c.Evidence.State).NextRoom(p.Rules.PerMinute(p.nodeCount), c.Now)
	}
	return verdict.Judge(c)
}

// each calls do with each index below n, up to Parallel at a time.
func (c Config) each(n int, do func(i int)) {
	if c.Parallel <= 1 {
		for i := range n {
			do(i)
		}
		return
	}
	var group errgroup.Group
	group.SetLimit(c.Parallel)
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
