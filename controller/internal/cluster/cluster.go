// Package cluster is the controller's reads of Kubernetes, and its one writer there.
package cluster

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/utils/ptr"

	"github.com/yc-node/yc-node/internal/kube"
	"github.com/yc-node/yc-node/internal/leader"
)

// requestTimeout bounds every request but a watch.
const requestTimeout = 10 * time.Second

// Cluster is safe for concurrent use. It caches Nodes, and no pods: those are read
// one Node at a time, when that Node is drained or started.
type Cluster struct {
	Nodes *Nodes

	client *kube.Client
	// api has a timeout on each request, and watches has none.
	api, watches kubernetes.Interface
	// namespace is the controller's own.
	namespace string
	fence     leader.Fence
}

// New returns a Cluster with no Nodes, until Watch or Load, that refuses every write.
func New(client *kube.Client, namespace string) (*Cluster, error) {
	config, httpClient := client.Config()
	watches, err := kubernetes.NewForConfigAndClient(config, httpClient)
	if err != nil {
		return nil, fmt.Errorf("making a client: %w", err)
	}
	api, err := kubernetes.NewForConfigAndClient(config, &http.Client{Transport: httpClient.Transport, Timeout: requestTimeout})
	if err != nil {
		return nil, fmt.Errorf("making a client: %w", err)
	}
	return &Cluster{Nodes: newNodes(), client: client, api: api, watches: watches, namespace: namespace, fence: ReadOnly}, nil
}

// ReadOnly is a fence that lets no write through.
func ReadOnly(context.Context, func(context.Context) error) error { return leader.ErrNotLeading }

// Behind returns the same Cluster with its writes behind a fence.
func (c *Cluster) Behind(fence leader.Fence) *Cluster {
	fenced := *c
	fenced.fence = fence
	return &fenced
}

// Watch keeps the Nodes current until ctx ends.
func (c *Cluster) Watch(ctx context.Context, log *slog.Logger) {
	kube.WatchNodes(ctx, c.client, log, "", c.Nodes)
}

// Load lists the Nodes once.
func (c *Cluster) Load(ctx context.Context) error {
	nodes, err := kube.ListNodes(ctx, c.client, c.Nodes.Trim)
	if err != nil {
		return fmt.Errorf("listing Nodes: %w", err)
	}
	c.Nodes.Replace(nodes)
	return nil
}

// Node reads a Node past the cache. It returns nil if the API server says that there is none.
func (c *Cluster) Node(ctx context.Context, name string) (*corev1.Node, error) {
	node, err := c.client.Node(ctx, name)
	if kube.IsGone(err) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("reading the Node: %w", err)
	}
	return c.remember(node), nil
}

func (c *Cluster) remember(node *corev1.Node) *corev1.Node {
	node = c.Nodes.Trim(node)
	c.Nodes.put(node, false)
	return node
}

// PatchNode changes a Node, unless it has changed since it was read.
func (c *Cluster) PatchNode(ctx context.Context, node *corev1.Node, patch kube.NodePatch) error {
	return c.fence(ctx, func(ctx context.Context) error {
		patched, err := c.client.PatchNode(ctx, kube.VersionOf(node), patch)
		if err == nil {
			c.remember(patched)
		}
		return err
	})
}

// SetCondition writes one of a Node's conditions, unless the Node has changed since it was read.
func (c *Cluster) SetCondition(ctx context.Context, node *corev1.Node, condition corev1.NodeCondition) error {
	return c.fence(ctx, func(ctx context.Context) error {
		patched, err := c.client.PatchNodeStatus(ctx, kube.VersionOf(node), kube.StatusPatch{Conditions: []corev1.NodeCondition{condition}})
		if err == nil {
			c.remember(patched)
		}
		return err
	})
}

// Paused reports whether the operator has set the pause annotation.
func (c *Cluster) Paused(ctx context.Context) (bool, error) {
	paused, err := c.client.Paused(ctx)
	if err != nil {
		return false, fmt.Errorf("reading the pause annotation of the namespace kube-system: %w", err)
	}
	return paused, nil
}

// LeaseRenewedAt returns when a kubelet last renewed its Lease, or zero if it has none.
func (c *Cluster) LeaseRenewedAt(ctx context.Context, node string) (time.Time, error) {
	lease, err := c.client.Lease(ctx, corev1.NamespaceNodeLease, node)
	if kube.IsGone(err) {
		return time.Time{}, nil
	}
	if err != nil {
		return time.Time{}, fmt.Errorf("reading the kubelet's Lease: %w", err)
	}
	return ptr.Deref(lease.Spec.RenewTime, metav1.MicroTime{}).Time, nil
}
