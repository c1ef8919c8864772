package harness

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
)

// Spelled out here, not imported from the product, so that a slip there shows.
const (
	UninitializedTaint = "node.cloudprovider.kubernetes.io/uninitialized"
	ShutdownTaint      = "node.cloudprovider.kubernetes.io/shutdown"
	NodeIPAnnotation   = "alpha.kubernetes.io/provided-node-ip"
	FolderAnnotation   = "yc-node/folder-id"
	PreemptibleLabel   = "yandex.cloud/preemptible"
)

// HasTaint reports whether the Node has a taint with this key.
func HasTaint(node *corev1.Node, key string) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == key })
}

// Addresses returns the Node's addresses of one type, in order.
func Addresses(node *corev1.Node, kind corev1.NodeAddressType) []string {
	var addresses []string
	for _, address := range node.Status.Addresses {
		if address.Type == kind {
			addresses = append(addresses, address.Address)
		}
	}
	return addresses
}

// Lacks names what a Node must still get before its uninitialized taint may leave.
func Lacks(node *corev1.Node) []string {
	var missing []string
	if node.Spec.ProviderID == "" {
		missing = append(missing, "providerID")
	}
	for _, label := range []string{
		corev1.LabelTopologyZone, corev1.LabelTopologyRegion,
		corev1.LabelFailureDomainBetaZone, corev1.LabelFailureDomainBetaRegion,
	} {
		if node.Labels[label] == "" {
			missing = append(missing, label)
		}
	}
	if len(Addresses(node, corev1.NodeInternalIP))+len(Addresses(node, corev1.NodeExternalIP)) == 0 {
		missing = append(missing, "an IP address")
	}
	return missing
}

// Initialized reports whether the Node lacks nothing and has lost the uninitialized taint.
func Initialized(node *corev1.Node) bool {
	return !HasTaint(node, UninitializedTaint) && len(Lacks(node)) == 0
}

// Node reads a Node.
func (c *Cluster) Node(ctx context.Context, name string) (*corev1.Node, error) {
	return c.Client.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
}

// UpdateNode changes a Node's metadata or spec as the admin, trying again on a conflict.
func (c *Cluster) UpdateNode(ctx context.Context, name string, change func(*corev1.Node)) error {
	return c.updateNode(ctx, name, change, c.Client.CoreV1().Nodes().Update)
}

// UpdateNodeStatus is UpdateNode for the status.
func (c *Cluster) UpdateNodeStatus(ctx context.Context, name string, change func(*corev1.Node)) error {
	return c.updateNode(ctx, name, change, c.Client.CoreV1().Nodes().UpdateStatus)
}

type nodeWriter func(context.Context, *corev1.Node, metav1.UpdateOptions) (*corev1.Node, error)

func (c *Cluster) updateNode(ctx context.Context, name string, change func(*corev1.Node), write nodeWriter) error {
	return retry.RetryOnConflict(wait.Backoff{Steps: 100, Duration: pollInterval / 10, Jitter: 1}, func() error {
		node, err := c.Node(ctx, name)
		if err != nil {
			return err
		}
		change(node)
		_, err = write(ctx, node, metav1.UpdateOptions{})
		return err
	})
}

func (c *Cluster) deleteNodes(ctx context.Context) error {
	nodes := c.Client.CoreV1().Nodes()
	if err := nodes.DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{}); err != nil {
		return err
	}
	held, err := nodes.List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	for _, node := range held.Items {
		if err := c.UpdateNode(ctx, node.Name, func(node *corev1.Node) { node.Finalizers = nil }); err != nil {
			return err
		}
	}
	return nil
}

// Events returns the Events about a Node that have a reason. An empty node or
// reason matches all.
func (c *Cluster) Events(ctx context.Context, node, reason string) ([]corev1.Event, error) {
	selector := fields.Set{"involvedObject.kind": "Node"}
	if node != "" {
		selector["involvedObject.name"] = node
	}
	if reason != "" {
		selector["reason"] = reason
	}
	events, err := c.Client.CoreV1().Events(metav1.NamespaceDefault).List(ctx, metav1.ListOptions{FieldSelector: selector.AsSelector().String()})
	if err != nil {
		return nil, fmt.Errorf("listing events: %w", err)
	}
	return events.Items, nil
}

// SetPaused pauses or resumes the pruner, as an operator would.
func (c *Cluster) SetPaused(ctx context.Context, paused bool) error {
	return c.setSwitch(ctx, "yc-node/pause", paused)
}

// SetRebootsPaused pauses or resumes reboots alone.
func (c *Cluster) SetRebootsPaused(ctx context.Context, paused bool) error {
	return c.setSwitch(ctx, "yc-node/pause-reboots", paused)
}

func (c *Cluster) setSwitch(ctx context.Context, annotation string, on bool) error {
	value := "null"
	if on {
		value = `"true"`
	}
	patch := `{"metadata":{"annotations":{"` + annotation + `":` + value + `}}}`
	_, err := c.Client.CoreV1().Namespaces().Patch(ctx, metav1.NamespaceSystem, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
	return err
}
