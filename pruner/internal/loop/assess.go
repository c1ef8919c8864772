package loop

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/yc-node/yc-node/internal/listing"
	"github.com/yc-node/yc-node/internal/reason"
	"github.com/yc-node/yc-node/pruner/internal/verdict"
)

// maxNodesPerProblem keeps one failed listing from raising an Event on every Node.
const maxNodesPerProblem = 10

// State is how things stand after a step.
type State struct {
	// Next is when the next step is due.
	Next     time.Time
	Warnings []reason.Notice
	Listings *listing.Listings
	Findings *Findings

	Nodes, Suspects, Uninitialized int
	Paused                         bool
	// Took is how long the verdicts took to reach.
	Took time.Duration

	due []dueNode
}

// assess is one decision pass: a verdict on every Node, with no I/O.
func (p *Pruner) assess() State {
	began := p.Now()
	nodes := p.Cluster.Nodes()
	p.nodeCount = len(nodes)
	state := State{Next: p.nextListing, Listings: p.listings, Nodes: len(nodes), Paused: p.pause.Active(), Warnings: p.tainter.failures.get()}
	keptBy := map[*listing.Problem]int{}
	var suspects []suspect
	for _, node := range nodes {
		v := p.judge(node)
		e := p.evidence[node.UID]
		state.wakeAt(v.Until)
		if e.State == verdict.Missing {
			state.Suspects++
		}
		if e.State != verdict.NotSuspect {
			suspects = append(suspects, suspect{node.UID, v})
		}
		switch {
		case v.Problem != nil:
			keptBy[v.Problem]++
			if keptBy[v.Problem] <= maxNodesPerProblem {
				state.warn(node.Notice(v.Problem.Reason, v.Message), v.Problem.Subject)
			}
		case v.Warning != "":
			state.warn(node.Notice(v.Warning, v.Message), string(v.Warning))
		case v.Due() && p.fruitlessLookups < maxFruitlessLookups:
			state.due = append(state.due, dueNode{name: node.Name, state: e.State, since: e.Since, failures: e.Failures(), alive: v.Rule == verdict.RuleKubeletSilent})
		}

		message, dueAt := p.Rules.UninitializedWarning(node, began)
		state.wakeAt(dueAt)
		if message != "" {
			state.Uninitialized++
			state.warn(node.Notice(reason.NodeUninitialized, message), string(reason.NodeUninitialized))
		}
	}
	p.warnOfBoots(&state, nodes, began)
	for _, folder := range p.Folders {
		if problem := p.listings.Problem(folder); problem != nil && keptBy[problem] == 0 {
			state.Warnings = append(state.Warnings, problem.Notice())
		}
	}
	if len(state.due) > 0 || len(p.unreadLeases) > 0 {
		state.Next = began
	}
	state.Findings = p.findings(suspects)
	state.Took = p.Now().Sub(began)
	return state
}

// warnOfBoots counts by our own clock: a quick reboot leaves no time on the Node.
func (p *Pruner) warnOfBoots(state *State, nodes []*verdict.Node, now time.Time) {
	awaitsAgentSince := map[types.UID]time.Time{}
	for _, node := range nodes {
		if !node.AwaitsAgent() {
			continue
		}
		since := cmp.Or(p.awaitsAgentSince[node.UID], now)
		awaitsAgentSince[node.UID] = since
		message, dueAt := p.Rules.BootWarning(node, since, now)
		state.wakeAt(dueAt)
		if message != "" {
			state.warn(node.Notice(reason.BootNotRecorded, message), string(reason.BootNotRecorded))
		}
	}
	p.awaitsAgentSince = awaitsAgentSince
}

func (s *State) wakeAt(at time.Time) {
	if !at.IsZero() && at.Before(s.Next) {
		s.Next = at
	}
}

func (s *State) warn(notice reason.Notice, subject string) {
	notice.Subject = subject
	s.Warnings = append(s.Warnings, notice)
}

type dueNode struct {
	name     string
	state    verdict.VMState
	since    time.Time
	failures int
	// alive is set where the lookup is only to word a Warning.
	alive bool
}

// inTurn orders the due Nodes so that a Node whose VM has just gone waits behind no
// backlog. Every other step starts with the oldest instead, so that none starves.
func inTurn(due []dueNode, oldestFirst bool) []string {
	slices.SortStableFunc(due, func(a, b dueNode) int {
		return cmp.Or(
			cmp.Compare(a.failures, b.failures),
			cmp.Compare(oneIf(a.alive), oneIf(b.alive)),
			cmp.Compare(a.state, b.state),
			b.since.Compare(a.since),
		)
	})
	first := 0
	names := make([]string, len(due))
	for i, node := range due {
		names[i] = node.name
		if oldestFirst && node.since.Before(due[first].since) {
			first = i
		}
	}
	return slices.Concat(names[first:first+1], names[:first], names[first+1:])
}
