package cluster

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/yc-node/yc-node/internal/kube"
	"github.com/yc-node/yc-node/pruner/internal/verdict"
)

// Fence runs a write only while we lead, and cuts it off when we might not.
type Fence func(ctx context.Context, write func(context.Context) error) error

// NoFence is for a pruner that runs without leader election.
func NoFence(ctx context.Context, write func(context.Context) error) error { return write(ctx) }

// Writer is the one place where the pruner writes to Nodes.
type Writer struct {
	cluster *Cluster
	fence   Fence
}

// Writer returns a Writer behind a fence.
func (c *Cluster) Writer(fence Fence) Writer { return Writer{c, fence} }

// Delete deletes a Node, unless it has changed.
func (w Writer) Delete(ctx context.Context, node *verdict.Node) error {
	return w.fence(ctx, func(ctx context.Context) error { return w.cluster.client.DeleteNode(ctx, versionOf(node)) })
}

// SetTaints replaces a Node's taints, unless it has changed.
func (w Writer) SetTaints(ctx context.Context, node *verdict.Node, taints []corev1.Taint) error {
	return w.patch(ctx, versionOf(node), kube.NodePatch{Taints: &taints})
}

// SetLabels merges labels into a Node's. They can overwrite nothing of others',
// so only the UID must match.
func (w Writer) SetLabels(ctx context.Context, node *verdict.Node, labels map[string]string) error {
	patch := kube.NodePatch{Labels: map[string]*string{}}
	for key, value := range labels {
		patch.Labels[key] = &value
	}
	return w.patch(ctx, kube.Version{Name: node.Name, UID: node.UID}, patch)
}

func (w Writer) patch(ctx context.Context, on kube.Version, patch kube.NodePatch) error {
	return w.fence(ctx, func(ctx context.Context) error {
		node, err := w.cluster.client.PatchNode(ctx, on, patch)
		if err == nil {
			w.cluster.cache.update(node)
		}
		return err
	})
}

func versionOf(node *verdict.Node) kube.Version {
	return kube.Version{Name: node.Name, UID: node.UID, ResourceVersion: node.ResourceVersion}
}
