package cluster

import (
	"context"
	"log/slog"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/yc-node/yc-node/internal/kube"
	"github.com/yc-node/yc-node/internal/leader"
	"github.com/yc-node/yc-node/pruner/internal/verdict"
)

// lastReplyWait is how long an exit waits for the reply to a deletion.
const lastReplyWait = 3 * time.Second

// Writer is the one place where the pruner writes to Nodes.
type Writer struct {
	cluster *Cluster
	fence   leader.Fence
	log     *slog.Logger
}

// Writer returns a Writer behind a fence.
func (c *Cluster) Writer(fence leader.Fence, log *slog.Logger) Writer { return Writer{c, fence, log} }

// Delete deletes a Node, unless it has changed. The API server finishes a deletion
// that we hang up on, so the end of ctx does not cut the request off at once.
func (w Writer) Delete(ctx context.Context, node *verdict.Node) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	request, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(lastReplyWait, cancel) })
	defer stop()
	return w.fence(request, func(ctx context.Context) error {
		w.log.Info("deleting the Node", "node", node.Name, "uid", node.UID, "vm", node.VM())
		return w.cluster.client.DeleteNode(ctx, versionOf(node))
	})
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
