package loop

import (
	"cmp"
	"slices"
	"time"

	"github.com/yc-node/yc-node/internal/reason"
	"github.com/yc-node/yc-node/pruner/internal/verdict"
)

// maxNodesPerDoubt keeps one failed listing from raising an Event on every Node.
const maxNodesPerDoubt = 10

// State is how things stand after a step.
type State struct {
	// Next is when the next step is due.
	Next     time.Time
	Warnings []reason.Notice
	Survey   *verdict.Survey

	Nodes, Suspects, Uninitialized int
	Paused                         bool
	// Took is how long the verdicts took to reach.
	Took time.Duration

	// due names the Nodes to settle, in order.
	due []string
}

// assess is one decision pass: a verdict on every Node, with no I/O.
func (p *Pruner) assess() State {
	began, nodes := p.Now(), p.Cluster.Nodes()
	p.nodeCount = len(nodes)
	state := State{Next: p.nextListing, Survey: p.survey, Nodes: len(nodes), Paused: p.pause.Holds(), Warnings: slices.Clone(p.taintFailures)}
	var due []dueNode
	doubted := map[*verdict.Doubt]int{}
	for _, node := range nodes {
		v, e := p.judge(node), p.evidence[node.UID]
		if e.Charge == verdict.Missing {
			state.Suspects++
		}
		if !v.Until.IsZero() && v.Until.Before(state.Next) {
			state.Next = v.Until
		}
		if v.Warning == reason.NodeUninitialized {
			state.Uninitialized++
		}
		switch {
		case v.Doubt != nil:
			if doubted[v.Doubt]++; doubted[v.Doubt] <= maxNodesPerDoubt {
				state.Warnings = append(state.Warnings, about(node.Notice(v.Doubt.Reason, v.Message), v.Doubt.Subject))
			}
		case v.Warning != "":
			state.Warnings = append(state.Warnings, about(node.Notice(v.Warning, v.Message), string(v.Warning)))
		case v.Due():
			due = append(due, dueNode{node.Name, v.Rule == verdict.RuleSilent, e})
		}
	}
	for _, folder := range p.Folders {
		if doubt := p.survey.Doubt(folder); doubt != nil && doubted[doubt] == 0 {
			state.Warnings = append(state.Warnings, reason.Notice{Reason: doubt.Reason, Message: doubt.Message, Subject: doubt.Subject})
		}
	}
	if p.badLookups < maxBadLookups && len(due) > 0 {
		slices.SortStableFunc(due, dueNode.compare)
		for _, node := range due {
			state.due = append(state.due, node.name)
		}
		state.Next = began
	}
	state.Took = p.Now().Sub(began)
	return state
}

func about(notice reason.Notice, subject string) reason.Notice {
	notice.Subject = subject
	return notice
}

type dueNode struct {
	name string
	// alive is set where the lookup is only to word a Warning.
	alive    bool
	evidence verdict.Evidence
}

// compare puts a Node whose VM has just gone before a backlog of those whose
// lookups keep coming to nothing.
func (a dueNode) compare(b dueNode) int {
	rank := func(n dueNode) int {
		if n.alive {
			return 2*n.evidence.Setbacks() + 1
		}
		return 2 * n.evidence.Setbacks()
	}
	return cmp.Or(cmp.Compare(rank(a), rank(b)), b.evidence.Since.Compare(a.evidence.Since))
}
