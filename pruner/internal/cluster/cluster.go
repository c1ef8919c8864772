// Package cluster is the pruner's view of Kubernetes, and its one writer.
package cluster

import (
	"context"
	"fmt"
	"log/slog"

	corev1 "k8s.io/api/core/v1"

	"github.com/yc-node/yc-node/internal/kube"
	"github.com/yc-node/yc-node/pruner/internal/verdict"
)

// Cluster reads Kubernetes. It is safe for concurrent use.
type Cluster struct {
	client *kube.Client
	cache  *cache
}

// New returns a Cluster with no Nodes, until Watch or Load.
func New(client *kube.Client) *Cluster {
	return &Cluster{client, &cache{synced: make(chan struct{})}}
}

// Watch keeps the Nodes current until ctx ends.
func (c *Cluster) Watch(ctx context.Context, log *slog.Logger) {
	kube.WatchNodes(ctx, c.client, log, "", c.cache)
}

// Synced is closed once the Nodes have been listed.
func (c *Cluster) Synced() <-chan struct{} { return c.cache.synced }

// Load lists the Nodes once.
func (c *Cluster) Load(ctx context.Context) error {
	entries, err := kube.List(ctx, c.client, c.client.Nodes(), c.cache.Trim)
	if err != nil {
		return fmt.Errorf("listing Nodes: %w", err)
	}
	c.cache.Replace(entries)
	return nil
}

// Nodes returns the cached Nodes, by name.
func (c *Cluster) Nodes() []*verdict.Node { return c.cache.all() }

// Node returns a cached Node, or nil.
func (c *Cluster) Node(name string) *verdict.Node { return c.cache.get(name) }

// Refresh reads a Node into the cache.
func (c *Cluster) Refresh(ctx context.Context, name string) error {
	cached := c.cache.get(name)
	node, err := c.client.Node(ctx, name)
	switch {
	case err == nil:
		c.cache.update(node)
	case !kube.IsGone(err):
		return err
	case cached != nil:
		c.cache.Remove(entry{cached})
	}
	return nil
}

// Renewal reads a kubelet's Lease from the API server, never from a cache.
func (c *Cluster) Renewal(ctx context.Context, node string) (verdict.Renewal, error) {
	lease, err := c.client.Lease(ctx, corev1.NamespaceNodeLease, node)
	if kube.IsGone(err) {
		return verdict.Renewal{}, nil
	} else if err != nil {
		return verdict.Renewal{}, err
	}
	renewal := verdict.Renewal{Exists: true}
	if lease.Spec.RenewTime != nil {
		renewal.At = lease.Spec.RenewTime.Time
	}
	return renewal, nil
}

// Paused reports whether the operator has paused pruning.
func (c *Cluster) Paused(ctx context.Context) (bool, error) { return c.client.Paused(ctx) }
