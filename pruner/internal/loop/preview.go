package loop

import (
	"context"
	"slices"

	"github.com/yc-node/yc-node/internal/listing"
	"github.com/yc-node/yc-node/internal/reason"
	"github.com/yc-node/yc-node/pruner/internal/journal"
	"github.com/yc-node/yc-node/pruner/internal/verdict"
)

// Outcome is what a leader would make of one Node.
type Outcome struct {
	Node    *verdict.Node
	Verdict verdict.Verdict
	// Missing is set where a trusted listing lacks the VM.
	Missing bool
	// Unknown is set where something that the verdict needs could not be read.
	Unknown bool
	// Changes are the writes that it would make.
	Changes []reason.Notice
}

// Preview runs one round as a leader would that had long seen these listings, and had
// inherited this journal. It judges the named Nodes, or all if there are none, and writes nothing.
func Preview(ctx context.Context, config Config, inherited string, names []string) ([]Outcome, *listing.Listings) {
	changes := map[string][]reason.Notice{}
	config.DryRun = true
	config.Parallel = 1
	config.Changed = func(n reason.Notice) {
		if n.Reason != reason.VMMissing {
			changes[n.About.Name] = append(changes[n.About.Name], n)
		}
	}
	p := New(config)
	p.journal, _ = journal.Parse(inherited, p.Now()) // A leader, too, starts afresh from one that it cannot read.
	p.observe(ctx)
	isLeftOut := func(name string) bool { return len(names) > 0 && !slices.Contains(names, name) }
	p.unreadLeases = slices.DeleteFunc(p.unreadLeases, isLeftOut)
	for len(p.unreadLeases) > 0 && ctx.Err() == nil {
		p.readSomeLeases(ctx)
	}
	nodes := p.Cluster.Nodes()
	p.nodeCount = len(nodes)
	nodes = slices.DeleteFunc(nodes, func(node *verdict.Node) bool { return isLeftOut(node.Name) })

	outcomes := make([]Outcome, len(nodes))
	for i, node := range nodes {
		v := p.previewOne(ctx, node)
		if labels, done := verdict.Labels(node, p.listings); labels != nil {
			p.Changed(done)
		}
		pauseUnknown := v.Warning == reason.PruningPaused && p.pause.Err != nil
		outcomes[i] = Outcome{
			Node: node, Verdict: v, Changes: changes[node.Name],
			Missing: p.evidence[node.UID].State == verdict.Missing,
			Unknown: v.Warning == reason.LookupFailed || v.Warning == reason.LeaseUnreadable || pauseUnknown,
		}
	}
	return outcomes, p.listings
}

func (p *Pruner) previewOne(ctx context.Context, node *verdict.Node) verdict.Verdict {
	if e, suspect := p.evidence[node.UID]; suspect {
		p.evidence[node.UID] = e.AssumeLongObserved(p.Now())
		// A live kubelet's VM is worth a lookup too: it may be in another folder.
		if node.NamesVM() && p.judge(node).Rule == verdict.RuleKubeletSilent {
			p.lookUp(ctx, node)
		}
	}
	p.fruitlessLookups = 0
	v := p.confirmAndApply(ctx, node.Name)
	return p.evidence[node.UID].WithoutHistory(node, v, p.Now())
}
