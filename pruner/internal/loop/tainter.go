package loop

import (
	"context"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/types"

	"github.com/yc-node/yc-node/internal/kube"
	"github.com/yc-node/yc-node/internal/listing"
	"github.com/yc-node/yc-node/internal/reason"
	"github.com/yc-node/yc-node/pruner/internal/verdict"
)

// taintTries is how often a taint is decided again after a conflict.
const taintTries = 5

// tainter adds and removes the shutdown taint, and removes the out-of-service one.
type tainter struct {
	Config
	failures writeFailures

	mu sync.Mutex
	// comebacks has no zero values.
	comebacks map[types.UID]verdict.Comeback
}

func (t *tainter) taintAll(ctx context.Context, listings *listing.Listings, isOutdated func() bool) {
	var pending []*verdict.Node
	comebacks := map[types.UID]verdict.Comeback{}
	for _, node := range t.Cluster.Nodes() {
		if comeback := t.comebacks[node.UID].AfterListings(node, listings); comeback != (verdict.Comeback{}) {
			comebacks[node.UID] = comeback
		}
		if verdict.KubeletDecidesTaints(node, listings) || len(verdict.Taints(node, listings, false).Notices) > 0 {
			pending = append(pending, node)
		}
	}
	t.comebacks = comebacks
	if t.Parallel > 1 {
		pending = fromRandomStart(pending)
	}

	failures := make([]reason.Notice, len(pending))
	t.each(len(pending), func(i int) {
		// The first few always go, so that rounds in quick succession still get somewhere.
		if i >= t.Parallel && isOutdated() {
			return
		}
		node := pending[i]
		heardFrom := verdict.KubeletDecidesTaints(node, listings) && t.listenTo(ctx, node)
		if err := t.taint(ctx, node, listings, heardFrom); err != nil {
			failures[i] = writeFailed(node, err)
		}
	})
	t.failures.set(slices.DeleteFunc(failures, func(n reason.Notice) bool { return n.Reason == "" }))
}

// listenTo reads a kubelet's Lease, and reports whether the kubelet is back.
func (t *tainter) listenTo(ctx context.Context, node *verdict.Node) bool {
	lease, err := t.Cluster.Renewal(ctx, node.Name)
	t.mu.Lock()
	defer t.mu.Unlock()
	if err == nil {
		t.comebacks[node.UID] = t.comebacks[node.UID].AfterReading(node, lease, t.Now())
	}
	return t.Rules.IsBack(node, t.comebacks[node.UID])
}

func (t *tainter) taint(ctx context.Context, node *verdict.Node, listings *listing.Listings, heardFrom bool) error {
	uid := node.UID
	var err error
	for range taintTries {
		change := verdict.Taints(node, listings, heardFrom && node.UID == uid)
		if len(change.Notices) == 0 {
			return nil
		}
		err = t.Writer.SetTaints(ctx, node, change.Taints)
		if err == nil {
			for _, notice := range change.Notices {
				t.Changed(notice)
			}
		}
		if !kube.IsStale(err) {
			return err
		}
		if err := t.Cluster.Refresh(ctx, node.Name); err != nil {
			return err
		}
		node = t.Cluster.Node(node.Name)
		if node == nil {
			return nil
		}
	}
	return err
}
