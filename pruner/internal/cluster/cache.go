package cluster

import (
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/yc-node/yc-node/internal/kube"
	"github.com/yc-node/yc-node/pruner/internal/verdict"
)

// entry lets a verdict.Node travel in a list of API objects.
type entry struct{ *verdict.Node }

func (entry) GetObjectKind() schema.ObjectKind { return schema.EmptyObjectKind }
func (e entry) DeepCopyObject() runtime.Object { return e } // It is never changed.

// cache holds every Node, cut down to the fields in use. It is a kube.Sink.
type cache struct {
	mu sync.Mutex
	// nodes is kept in order of name, so that a decision pass need not sort.
	nodes  []*verdict.Node
	synced chan struct{}
}

func (*cache) Trim(node *corev1.Node) entry { return entry{verdict.NodeOf(node)} }

func (c *cache) Replace(entries []entry) {
	nodes := make([]*verdict.Node, len(entries))
	for i, e := range entries {
		nodes[i] = e.Node
	}
	slices.SortFunc(nodes, func(a, b *verdict.Node) int { return strings.Compare(a.Name, b.Name) })
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.nodes == nil {
		close(c.synced)
	}
	c.nodes = nodes
}

func (c *cache) find(name string) (int, bool) {
	return slices.BinarySearchFunc(c.nodes, name, func(node *verdict.Node, name string) int { return strings.Compare(node.Name, name) })
}

func (c *cache) Put(e entry) { c.put(e.Node, true) }

// update takes a reply to a request of ours. It adds no Node: the watch may have
// just removed it.
func (c *cache) update(node *corev1.Node) { c.put(verdict.NodeOf(node), false) }

func (c *cache) put(node *verdict.Node, add bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if i, cached := c.find(node.Name); cached && !kube.Older(node.ResourceVersion, c.nodes[i].ResourceVersion) {
		c.nodes[i] = node
	} else if !cached && add {
		c.nodes = slices.Insert(c.nodes, i, node)
	}
}

func (c *cache) Remove(e entry) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if i, cached := c.find(e.Name); cached && c.nodes[i].UID == e.UID {
		c.nodes = slices.Delete(c.nodes, i, i+1)
	}
}

func (c *cache) get(name string) *verdict.Node {
	c.mu.Lock()
	defer c.mu.Unlock()
	if i, cached := c.find(name); cached {
		return c.nodes[i]
	}
	return nil
}

func (c *cache) all() []*verdict.Node {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.nodes)
}
