package cluster

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/yc-node/yc-node/controller/internal/control"
	"github.com/yc-node/yc-node/internal/kube"
	"github.com/yc-node/yc-node/pkg/keys"
)

// Nodes is a cache of every Node, cut down to what the controllers read.
type Nodes struct {
	mu     sync.Mutex
	byName map[string]*corev1.Node
	// sorted is nil after a change.
	sorted    []*corev1.Node
	listeners map[chan struct{}]bool
	synced    chan struct{}
}

func newNodes() *Nodes {
	return &Nodes{listeners: map[chan struct{}]bool{}, synced: make(chan struct{})}
}

// Synced is closed once the Nodes have been listed.
func (n *Nodes) Synced() <-chan struct{} { return n.synced }

// All returns the Nodes in order of name. Neither they nor the slice may be changed.
func (n *Nodes) All() []*corev1.Node {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.sorted == nil {
		n.sorted = slices.SortedFunc(maps.Values(n.byName), func(a, b *corev1.Node) int { return strings.Compare(a.Name, b.Name) })
	}
	return n.sorted
}

// Changes returns a channel that signals each change, until ctx ends. A heartbeat is no change.
func (n *Nodes) Changes(ctx context.Context) <-chan struct{} {
	listener := make(chan struct{}, 1)
	n.mu.Lock()
	defer n.mu.Unlock()
	n.listeners[listener] = true
	context.AfterFunc(ctx, func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		delete(n.listeners, listener)
	})
	return listener
}

func (n *Nodes) changed() {
	n.sorted = nil
	for listener := range n.listeners {
		control.Signal(listener)
	}
}

// Trim implements kube.NodeSink.
func (*Nodes) Trim(node *corev1.Node) *corev1.Node {
	trimmed := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{
			Name: node.Name, UID: node.UID, ResourceVersion: node.ResourceVersion,
			CreationTimestamp: node.CreationTimestamp, DeletionTimestamp: node.DeletionTimestamp, Labels: node.Labels,
		},
		Spec:   node.Spec,
		Status: corev1.NodeStatus{VolumesAttached: node.Status.VolumesAttached, NodeInfo: corev1.NodeSystemInfo{BootID: node.Status.NodeInfo.BootID}},
	}
	for key, value := range node.Annotations {
		if strings.HasPrefix(key, keys.Prefix) {
			metav1.SetMetaDataAnnotation(&trimmed.ObjectMeta, key, value)
		}
	}
	for _, condition := range node.Status.Conditions {
		if condition.Type == corev1.NodeReady || condition.Type == corev1.NodeNetworkUnavailable || condition.Type == keys.ConditionRebootRequired {
			condition.LastHeartbeatTime = metav1.Time{}
			trimmed.Status.Conditions = append(trimmed.Status.Conditions, condition)
		}
	}
	return trimmed
}

// Replace implements kube.NodeSink.
func (n *Nodes) Replace(nodes []*corev1.Node) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.byName == nil {
		close(n.synced)
	}
	n.byName = make(map[string]*corev1.Node, len(nodes))
	for _, node := range nodes {
		n.byName[node.Name] = node
	}
	n.changed()
}

// Put implements kube.NodeSink.
func (n *Nodes) Put(node *corev1.Node) { n.put(node, true) }

// put adds no Node that a reply of ours shows, since the watch may have just removed it.
func (n *Nodes) put(node *corev1.Node, fromWatch bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	cached := n.byName[node.Name]
	switch {
	case cached == nil && !fromWatch:
		return
	case cached != nil && kube.Older(node.ResourceVersion, cached.ResourceVersion):
		return
	}
	n.byName[node.Name] = node
	if cached == nil || !sameButForVersion(cached, node) {
		n.changed()
	}
}

func sameButForVersion(a, b *corev1.Node) bool {
	other := *b
	other.ResourceVersion = a.ResourceVersion
	return equality.Semantic.DeepEqual(a, &other)
}

// Remove implements kube.NodeSink.
func (n *Nodes) Remove(node *corev1.Node) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if cached := n.byName[node.Name]; cached != nil && cached.UID == node.UID {
		delete(n.byName, node.Name)
		n.changed()
	}
}
