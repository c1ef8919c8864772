package loop

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/yc-node/yc-node/internal/kube"
	"github.com/yc-node/yc-node/internal/reason"
	"github.com/yc-node/yc-node/pkg/inventory"
	"github.com/yc-node/yc-node/pruner/internal/journal"
	"github.com/yc-node/yc-node/pruner/internal/verdict"
)

const (
	// maxFruitlessLookups is how many lookups between two listings may confirm nothing.
	// It keeps cloud calls from growing with the number of suspects.
	maxFruitlessLookups = 3
	// deletionLandsWithin is longer than the API server works on any request.
	deletionLandsWithin = 2 * time.Minute
)

// confirmAndApply gathers the last evidence on a Node that is due, and carries out the verdict.
func (p *Pruner) confirmAndApply(ctx context.Context, name string) verdict.Verdict {
	node := p.Cluster.Node(name)
	if node == nil {
		return verdict.Verdict{}
	}
	v := p.judge(node)
	if !v.Due() || p.fruitlessLookups >= maxFruitlessLookups {
		return v
	}
	// Always anew: a lookup from an earlier try, however recent, is not "just before".
	p.lookUp(ctx, node)
	v = p.judge(node)
	if v.Action != verdict.Recheck {
		return v
	}
	p.readPause(ctx)
	if p.pause.Active() {
		return p.judge(node)
	}

	// A leader can die at any moment, so the next must learn of the write before it is sent.
	defer func() { p.Handover.SaveLater(p.journal.String()) }()
	err := p.Handover.Save(ctx, p.journalWithWriteTo(node).String())
	if err != nil {
		p.afterWrite(ctx, node, fmt.Errorf("recording the write on the leader's Lease: %v", err)) //nolint:errorlint // Its conflict is not the Node's.
		return p.judge(node)
	}
	// The kubelet's Lease goes last, to leave the least time between it and the write.
	p.readLeases(ctx, node)
	v = p.judge(node)
	p.apply(ctx, node, v)
	return v
}

func (p *Pruner) apply(ctx context.Context, node *verdict.Node, v verdict.Verdict) {
	var done reason.Notice
	var err error
	switch v.Action {
	case verdict.Delete:
		done = node.Notice(reason.NodeDeleted, "Deleted the Node. "+v.Message)
		err = p.Writer.Delete(ctx, node)
	case verdict.OutOfService:
		done = node.Notice(reason.OutOfServiceTaintAdded, "Added the out-of-service taint, so that pods and disks can move. "+v.Message)
		err = p.Writer.SetTaints(ctx, node, verdict.WithOutOfService(node, p.Now()))
	case verdict.LookUp:
		// The calls were so slow that the lookup went stale. Wait for the next listing.
		p.fruitlessLookups = maxFruitlessLookups
		return
	case verdict.Keep, verdict.Wait, verdict.Recheck:
		return
	}
	// A write whose reply was lost may have been made, so it counts.
	if !kube.WasTurnedDown(err) {
		p.journal = p.journalWithWriteTo(node)
	}
	if err == nil {
		p.journal = p.journal.Confirm(node.UID)
		p.Changed(done)
	}
	p.afterWrite(ctx, node, err)
}

func (p *Pruner) journalWithWriteTo(node *verdict.Node) journal.Journal {
	if p.evidence[node.UID].State == verdict.Stopped {
		return p.journal.WithOutOfService(p.Now())
	}
	return p.journal.WithDeletion(journal.Deletion{Node: node.Name, UID: node.UID, VM: node.VM(), At: p.Now()})
}

func (p *Pruner) afterWrite(ctx context.Context, node *verdict.Node, err error) {
	e := p.evidence[node.UID]
	switch {
	case err == nil:
		e.Done = true
	case kube.IsStale(err):
		e = e.AfterConflict(p.Now())
		_ = p.Cluster.Refresh(ctx, node.Name) // Failing that, the watch brings the change.
	default:
		e = e.AfterFailedWrite(p.Rules, err, p.Now())
	}
	p.evidence[node.UID] = e
}

// reportUnconfirmed puts on record the deletions whose replies never came, once
// their Nodes are seen to be gone. They may be an earlier leader's.
func (p *Pruner) reportUnconfirmed() {
	for _, deletion := range p.journal.Unconfirmed {
		node := p.Cluster.Node(deletion.Node)
		gone := node == nil || node.UID != deletion.UID || node.Terminating
		if !gone && p.Now().Sub(deletion.At) < deletionLandsWithin {
			continue
		}
		if gone {
			p.Changed(deletion.Notice())
		}
		p.journal = p.journal.Confirm(deletion.UID)
		p.Handover.SaveLater(p.journal.String())
	}
}

func (p *Pruner) lookUp(ctx context.Context, node *verdict.Node) {
	before := p.evidence[node.UID]
	var vm inventory.VM
	var err error
	switch {
	case before.State == verdict.Stopped:
		vm, err = p.Cloud.Get(ctx, before.StoppedVM)
	case before.About.InstanceID != "":
		vm, err = p.Cloud.Get(ctx, before.About.InstanceID)
	case before.About.NamesVM():
		vm, err = p.Cloud.Named(ctx, before.About.NamedFolder, before.About.VMName)
	default:
		vm, err = p.lookUpWithoutID(ctx, node)
	}
	after := before.AfterLookup(p.Rules, p.listings, vm, err, p.Now())
	p.evidence[node.UID] = after
	if after.Failures() > before.Failures() {
		p.fruitlessLookups++
	}
}

// lookUpWithoutID lists every folder again, since the Node has no ID to ask for.
func (p *Pruner) lookUpWithoutID(ctx context.Context, node *verdict.Node) (inventory.VM, error) {
	listings := p.list(ctx)
	if vm := p.Rules.ListedVM(node, listings); vm != nil {
		return *vm, nil
	}
	if problem := listings.Problem(""); problem != nil {
		return inventory.VM{}, errors.New(problem.Message)
	}
	return inventory.VM{}, inventory.ErrNotFound
}
