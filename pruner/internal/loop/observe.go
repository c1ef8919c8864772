package loop

import (
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/yc-node/yc-node/internal/kube"
	"github.com/yc-node/yc-node/internal/reason"
	"github.com/yc-node/yc-node/pruner/internal/verdict"
)

const (
	// batchTimeout bounds a round's Lease reads, and again its taints. What is
	// cut off is done at the next listing.
	batchTimeout = 20 * time.Second
	// taintTries is how often a taint is decided again after a conflict.
	taintTries = 5
)

// observe is one round: the listings, the suspects' Leases, and the taints that follow.
func (p *Pruner) observe(ctx context.Context) {
	listings := make([]verdict.Listing, len(p.Folders))
	p.each(len(listings), func(i int) {
		vms, err := p.Cloud.List(ctx, p.Folders[i])
		listings[i] = verdict.Listing{Folder: p.Folders[i], VMs: vms, Err: err}
	})
	if ctx.Err() != nil && p.survey != nil {
		return
	}
	nodes, now := p.Cluster.Nodes(), p.Now()
	p.survey, p.badLookups = verdict.NewSurvey(p.Rules, listings, nodes), 0

	var suspects []*verdict.Node
	evidence, announced := make(map[types.UID]verdict.Evidence, len(p.evidence)), map[types.UID]bool{}
	for _, node := range nodes {
		if p.announced[node.UID] && p.survey.VM(node) == nil {
			announced[node.UID] = true
		}
		e := p.evidence[node.UID].AfterSurvey(p.Rules, p.survey, node, now)
		if e.Charge == verdict.NoCharge {
			continue
		}
		evidence[node.UID], suspects = e, append(suspects, node)
		if e.Charge == verdict.Missing && !node.Protected && !announced[node.UID] {
			announced[node.UID] = true
			p.Changed(node.Notice(reason.VMMissing, fmt.Sprintf(
				"The VM %s is not in the listing. If that lasts %s, with the kubelet silent, and a lookup agrees, the Node will be deleted.",
				node.VM(), p.Rules.GracePeriod)))
		}
	}
	p.evidence, p.announced = evidence, announced

	p.readLeases(ctx, suspects)
	p.readPause(ctx)
	p.taint(ctx, nodes)
}

func (p *Pruner) readLeases(ctx context.Context, suspects []*verdict.Node) {
	if len(suspects) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, batchTimeout)
	defer cancel()
	after := make([]verdict.Evidence, len(suspects))
	p.each(len(suspects), func(i int) {
		node := suspects[i]
		renewal, err := p.Cluster.Renewal(ctx, node.Name)
		after[i] = p.evidence[node.UID].AfterLease(node, renewal, err, p.Now())
	})
	for i, node := range suspects {
		p.evidence[node.UID] = after[i]
	}
}

func (p *Pruner) readPause(ctx context.Context) {
	p.pause.On, p.pause.Err = p.Cluster.Paused(ctx)
}

func (p *Pruner) taint(ctx context.Context, nodes []*verdict.Node) {
	var stale []*verdict.Node
	for _, node := range nodes {
		if _, changes := verdict.Taints(node, p.survey); len(changes) > 0 {
			stale = append(stale, node)
		}
	}
	if p.taintFailures = nil; len(stale) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, batchTimeout)
	defer cancel()
	failures := make([]reason.Notice, len(stale))
	p.each(len(stale), func(i int) {
		if err := p.taintOne(ctx, stale[i]); err != nil {
			failures[i] = writeFailed(stale[i], err)
		}
	})
	p.taintFailures = slices.DeleteFunc(failures, func(n reason.Notice) bool { return n.Reason == "" })
}

func (p *Pruner) taintOne(ctx context.Context, node *verdict.Node) (err error) {
	for range taintTries {
		taints, changes := verdict.Taints(node, p.survey)
		if len(changes) == 0 {
			return nil
		}
		if err = p.Writer.SetTaints(ctx, node, taints); err == nil {
			for _, change := range changes {
				p.Changed(change)
			}
		}
		if !kube.IsStale(err) {
			return err
		}
		if err := p.Cluster.Refresh(ctx, node.Name); err != nil {
			return err
		}
		if node = p.Cluster.Node(node.Name); node == nil {
			return nil
		}
	}
	return err
}

func writeFailed(node *verdict.Node, err error) reason.Notice {
	notice := node.Notice(reason.WriteFailed, verdict.WriteFailure(err))
	notice.Subject = string(reason.WriteFailed)
	return notice
}
