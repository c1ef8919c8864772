package loop

import (
	"context"

	"github.com/yc-node/yc-node/internal/reason"
	"github.com/yc-node/yc-node/pruner/internal/verdict"
)

// Forecast is what a leader would make of one Node.
type Forecast struct {
	Node    *verdict.Node
	Verdict verdict.Verdict
	// Missing is set where a believable listing lacks the VM.
	Missing bool
	// Unknown is set where something that the verdict needs could not be read.
	Unknown bool
	// Changes are the writes that it would make.
	Changes []reason.Notice
}

// Foresee runs one round as a leader would that had long seen these listings. It
// writes nothing, whatever config.Writer is.
func Foresee(ctx context.Context, config Config) ([]Forecast, *verdict.Survey) {
	changes := map[string][]reason.Notice{}
	config.Writer, config.Parallel = DryRun{}, 1
	config.Changed = func(n reason.Notice) {
		if n.Reason != reason.VMMissing {
			changes[n.Node] = append(changes[n.Node], n)
		}
	}
	p := New(config)
	p.observe(ctx)
	nodes := p.Cluster.Nodes()
	p.nodeCount = len(nodes)

	forecasts := make([]Forecast, len(nodes))
	for i, node := range nodes {
		if e, suspect := p.evidence[node.UID]; suspect {
			p.evidence[node.UID] = e.Presumed(p.Now())
			// A live kubelet's VM is worth a lookup too: it may be in another folder.
			if p.judge(node).Rule == verdict.RuleSilent {
				p.lookUp(ctx, node)
			}
		}
		p.badLookups = 0
		v := p.settle(ctx, node.Name)
		if labels, done := verdict.Labels(node, p.survey); labels != nil {
			p.Changed(done)
		}
		forecasts[i] = Forecast{
			Node: node, Verdict: v, Changes: changes[node.Name],
			Missing: p.evidence[node.UID].Charge == verdict.Missing,
			Unknown: v.Warning == reason.LookupFailed || v.Warning == reason.LeaseUnreadable || v.Warning == reason.PruningPaused && p.pause.Err != nil,
		}
	}
	return forecasts, p.survey
}
