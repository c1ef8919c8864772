package loop

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/yc-node/yc-node/pkg/inventory"
	"github.com/yc-node/yc-node/pruner/internal/verdict"
)

// Cloud is the Compute API.
type Cloud interface {
	List(ctx context.Context, folder string) ([]inventory.VM, error)
	Get(ctx context.Context, id string) (inventory.VM, error)
	Named(ctx context.Context, folder, name string) (inventory.VM, error)
}

// Cluster reads Kubernetes.
type Cluster interface {
	// Nodes returns the cached Nodes by name, and Node one of them, or nil.
	Nodes() []*verdict.Node
	Node(name string) *verdict.Node
	// Refresh reads a Node past the cache, and into it.
	Refresh(ctx context.Context, name string) error
	Renewal(ctx context.Context, node string) (verdict.Renewal, error)
	Paused(ctx context.Context) (bool, error)
}

// Writer makes every write. A deletion and taints are made only on the very
// version of the Node that they are given.
type Writer interface {
	Delete(ctx context.Context, node *verdict.Node) error
	SetTaints(ctx context.Context, node *verdict.Node, taints []corev1.Taint) error
	SetLabels(ctx context.Context, node *verdict.Node, labels map[string]string) error
}

// Handover keeps a text from one leader to the next.
type Handover interface {
	// Inherited is what the last leader left.
	Inherited() string
	// Save stores the text now, and SaveLater when that costs no request.
	Save(ctx context.Context, text string) error
	SaveLater(text string)
}

// dryRun is a Writer and a Handover that write nothing.
type dryRun struct{}

func (dryRun) Delete(context.Context, *verdict.Node) error                       { return nil }
func (dryRun) SetTaints(context.Context, *verdict.Node, []corev1.Taint) error    { return nil }
func (dryRun) SetLabels(context.Context, *verdict.Node, map[string]string) error { return nil }
func (dryRun) Inherited() string                                                 { return "" }
func (dryRun) Save(context.Context, string) error                                { return nil }
func (dryRun) SaveLater(string)                                                  {}
