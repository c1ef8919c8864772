package cluster

import (
	"maps"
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

// cache holds every Node, cut down to the fields in use. It is a kube.NodeSink.
type cache struct {
	mu     sync.Mutex
	nodes  map[string]*verdict.Node
	synced chan struct{}
}

func (*cache) Keep(node *corev1.Node) entry { return entry{verdict.NodeOf(node)} }

func (c *cache) Replace(entries []entry) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.nodes == nil {
		close(c.synced)
	}
	c.nodes = make(map[string]*verdict.Node, len(entries))
	for _, e := range entries {
		c.nodes[e.Name] = e.Node
	}
}

func (c *cache) Put(e entry) { c.put(e.Node, true) }

// update takes a reply to a request of ours. It adds no Node: the watch may have
// just removed it.
func (c *cache) update(node *corev1.Node) { c.put(verdict.NodeOf(node), false) }

func (c *cache) put(node *verdict.Node, add bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if held, ok := c.nodes[node.Name]; ok && !kube.Older(node.ResourceVersion, held.ResourceVersion) || !ok && add {
		c.nodes[node.Name] = node
	}
}

func (c *cache) Remove(e entry) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if held, ok := c.nodes[e.Name]; ok && held.UID == e.UID {
		delete(c.nodes, e.Name)
	}
}

func (c *cache) get(name string) *verdict.Node {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.nodes[name]
}

func (c *cache) sorted() []*verdict.Node {
	c.mu.Lock()
	nodes := slices.AppendSeq(make([]*verdict.Node, 0, len(c.nodes)), maps.Values(c.nodes))
	c.mu.Unlock()
	slices.SortFunc(nodes, func(a, b *verdict.Node) int { return strings.Compare(a.Name, b.Name) })
	return nodes
}
