package loop

import (
	"context"

	"github.com/yc-node/yc-node/internal/kube"
	"github.com/yc-node/yc-node/internal/reason"
	"github.com/yc-node/yc-node/pkg/inventory"
	"github.com/yc-node/yc-node/pruner/internal/verdict"
)

// maxBadLookups is how many lookups between two listings may come to nothing. It
// keeps cloud calls from growing with the number of suspects.
const maxBadLookups = 3

// settle gathers the last evidence on a Node that is due, and carries out the verdict.
func (p *Pruner) settle(ctx context.Context, name string) verdict.Verdict {
	node := p.Cluster.Node(name)
	if node == nil {
		return verdict.Verdict{}
	}
	v := p.judge(node)
	if !v.Due() || p.badLookups >= maxBadLookups {
		return v
	}
	// Always anew: a lookup from an earlier try, however recent, is not "just before".
	p.lookUp(ctx, node)
	if v = p.judge(node); v.Action == verdict.Recheck {
		// The Lease goes last, to leave the least time between it and the write.
		p.readPause(ctx)
		p.readLeases(ctx, []*verdict.Node{node})
		v = p.judge(node)
	}
	switch v.Action {
	case verdict.Delete:
		p.record(ctx, node, node.Notice(reason.NodeDeleted, "Deleted the Node. "+v.Message), p.Writer.Delete(ctx, node))
	case verdict.OutOfService:
		p.record(ctx, node, node.Notice(reason.OutOfServiceTaintAdded, "Added the out-of-service taint, so that pods and disks can move. "+v.Message),
			p.Writer.SetTaints(ctx, node, verdict.WithOutOfService(node, p.Now())))
	case verdict.LookUp:
		// The calls were so slow that the lookup went stale. Wait for the next listing.
		p.badLookups = maxBadLookups
	case verdict.Keep, verdict.Wait, verdict.Recheck:
	}
	return v
}

func (p *Pruner) lookUp(ctx context.Context, node *verdict.Node) {
	e := p.evidence[node.UID]
	var vm inventory.VM
	var err error
	switch {
	case e.Charge == verdict.Stopped:
		vm, err = p.Cloud.Get(ctx, e.StoppedVM)
	case e.About.InstanceID != "":
		vm, err = p.Cloud.Get(ctx, e.About.InstanceID)
	default:
		vm, err = p.Cloud.Named(ctx, e.About.NamedFolder, e.About.VMName)
	}
	after := e.AfterLookup(p.Rules, p.survey, vm, err, p.Now())
	if p.evidence[node.UID] = after; after.Setbacks() > e.Setbacks() {
		p.badLookups++
	}
}

func (p *Pruner) record(ctx context.Context, node *verdict.Node, done reason.Notice, err error) {
	e, now := p.evidence[node.UID], p.Now()
	// A write whose reply was lost may have been made, so it counts.
	if !kube.WasTurnedDown(err) {
		p.budgets[e.Charge] = p.budgets[e.Charge].Spend(now)
	}
	switch {
	case err == nil:
		p.evidence[node.UID] = e.AfterWrite()
		p.Changed(done)
	case kube.IsStale(err):
		p.evidence[node.UID] = e.AfterConflict(now)
		_ = p.Cluster.Refresh(ctx, node.Name) // Failing that, the watch brings the change.
	default:
		p.evidence[node.UID] = e.AfterFailedWrite(p.Rules, err, now)
	}
}
