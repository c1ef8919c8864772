package loop

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/yc-node/yc-node/internal/listing"
	"github.com/yc-node/yc-node/internal/reason"
	"github.com/yc-node/yc-node/pruner/internal/verdict"
)

// observe starts a round: it lists the folders, and finds the suspects.
func (p *Pruner) observe(ctx context.Context) {
	listings := p.list(ctx)
	if ctx.Err() != nil && p.listings != nil {
		return
	}
	p.listings = listings
	p.fruitlessLookups = 0

	nodes := p.Cluster.Nodes()
	p.updateEvidence(nodes)
	p.announceMissing(nodes)
	p.queueLeases(nodes)
	p.readPause(ctx)
	p.onListings(ctx, listings)
}

func (p *Pruner) list(ctx context.Context) *listing.Listings {
	folders := make([]listing.Folder, len(p.Folders))
	p.each(len(folders), func(i int) {
		vms, err := p.Cloud.List(ctx, p.Folders[i])
		folders[i] = listing.Folder{ID: p.Folders[i], VMs: vms, Err: err}
	})
	return verdict.JudgeListings(p.Rules, folders, p.Cluster.Nodes())
}

func (p *Pruner) updateEvidence(nodes []*verdict.Node) {
	now := p.Now()
	evidence := make(map[types.UID]verdict.Evidence, len(p.evidence))
	for _, node := range nodes {
		e := p.evidence[node.UID]
		if e.Done && !p.DryRun {
			// The Node is back as it was, as after a restore of etcd, so its case starts again.
			e = verdict.Evidence{}
		}
		e = e.AfterListings(p.Rules, p.listings, node, now)
		if !e.IsEmpty() {
			evidence[node.UID] = e
		}
	}
	p.evidence = evidence
}

func (p *Pruner) announceMissing(nodes []*verdict.Node) {
	announced := map[types.UID]bool{}
	for _, node := range nodes {
		switch {
		case p.announced[node.UID] && p.Rules.ListedVM(node, p.listings) == nil:
			announced[node.UID] = true
		case p.evidence[node.UID].State == verdict.Missing && !node.Protected:
			announced[node.UID] = true
			p.Changed(node.Notice(reason.VMMissing, p.describeMissing(node)))
		}
	}
	p.announced = announced
}

func (p *Pruner) describeMissing(node *verdict.Node) string {
	if !node.NamesVM() {
		return fmt.Sprintf("No listed VM matches the Node's name or address. If it stays uninitialized, with the kubelet silent for %s, it will be deleted.",
			p.Rules.PruneUninitializedAfter)
	}
	return fmt.Sprintf("The VM %s is not in the listing. If that lasts %s, with the kubelet silent, and a lookup agrees, the Node will be deleted.",
		node.VM(), p.Rules.GracePeriod)
}

// queueLeases puts the Lease that has waited longest first, so that no suspect
// starves when a round is too short to read them all.
func (p *Pruner) queueLeases(nodes []*verdict.Node) {
	var suspects []*verdict.Node
	for _, node := range nodes {
		if p.evidence[node.UID].State != verdict.NotSuspect && !node.Protected {
			suspects = append(suspects, node)
		}
	}
	slices.SortStableFunc(suspects, func(a, b *verdict.Node) int {
		first, second := p.evidence[a.UID], p.evidence[b.UID]
		// Missing sorts before Stopped, and a new suspect before a backlog.
		return cmp.Or(first.LeaseReadAt().Compare(second.LeaseReadAt()), cmp.Compare(first.State, second.State), second.Since.Compare(first.Since))
	})
	p.unreadLeases = make([]string, len(suspects))
	for i, node := range suspects {
		p.unreadLeases[i] = node.Name
	}
}

func (p *Pruner) readSomeLeases(ctx context.Context) {
	end := p.Now().Add(timeSlice)
	for len(p.unreadLeases) > 0 && p.Now().Before(end) && ctx.Err() == nil {
		size := min(max(p.Parallel, 1), len(p.unreadLeases))
		var batch []*verdict.Node
		for _, name := range p.unreadLeases[:size] {
			node := p.Cluster.Node(name)
			if node != nil && p.evidence[node.UID].State != verdict.NotSuspect {
				batch = append(batch, node)
			}
		}
		p.unreadLeases = p.unreadLeases[size:]
		p.readLeases(ctx, batch...)
	}
}

func (p *Pruner) readLeases(ctx context.Context, suspects ...*verdict.Node) {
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
