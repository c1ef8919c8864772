package preempted

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/yc-node/yc-node/controller/internal/cloud"
	"github.com/yc-node/yc-node/controller/internal/control"
	"github.com/yc-node/yc-node/controller/internal/fleet"
	"github.com/yc-node/yc-node/pkg/keys"
)

// outcome is what the rules make of a stopped VM.
type outcome int

const (
	mayStart outcome = iota
	// staysStopped lasts until the VM has run again, and mustWait passes by itself.
	staysStopped
	mustWait
	alreadyStarting
	unknown
)

type finding struct {
	outcome outcome
	message string
	history history
}

// examine reads what the rules need, in their order, and no more. The Node is read
// last, to leave the least time in which it can get the out-of-service taint unseen.
func (c *Controller) examine(ctx context.Context, node *corev1.Node, vm *cloud.VM, view *fleet.View) finding {
	operations, err := c.Cloud.PowerOperations(ctx, vm.ID)
	if err != nil {
		return cannotRead(vm, fmt.Errorf("listing its operations: %w", err))
	}
	h := readHistory(operations)
	if h.starting != "" {
		return finding{alreadyStarting, fmt.Sprintf("The VM %s is being started.", vm.ID), h}
	}
	if h.why != "" {
		return finding{staysStopped, fmt.Sprintf("The VM %s stays stopped, since %s.", vm.ID, h.why), h}
	}

	c.groups.Cloud = c.Cloud
	group, err := c.groups.Of(ctx, view, vm)
	if err != nil {
		return cannotRead(vm, fmt.Errorf("listing instance groups: %w", err))
	}
	if group != "" {
		return finding{staysStopped, fmt.Sprintf("The VM %s is left to its instance group, %s.", vm.ID, group), h}
	}

	waitingFor, err := c.clusterWaitsFor(ctx, node)
	if err != nil {
		return cannotRead(vm, err)
	}
	if waitingFor != "" {
		return finding{mustWait, fmt.Sprintf("The VM %s was preempted, and waits for %s.", vm.ID, waitingFor), h}
	}
	return finding{mayStart, fmt.Sprintf("Starting the VM %s, which was preempted.", vm.ID), h}
}

func (c *Controller) clusterWaitsFor(ctx context.Context, cached *corev1.Node) (string, error) {
	paused, err := c.Cluster.Paused(ctx)
	if err != nil || paused {
		return "the annotation " + keys.AnnotationPause + " to be removed from the namespace kube-system", err
	}
	node, err := c.Cluster.Node(ctx, cached.Name)
	if err != nil {
		return "", err
	}
	if node == nil || node.UID != cached.UID || fleet.IsProtected(node) {
		return "its Node, which has just changed, to be checked again", nil
	}
	taint := outOfService(node)
	if taint == nil {
		return "", nil
	}
	pods, err := c.Cluster.Pods(ctx, node.Name)
	if err != nil {
		return "", err
	}
	leaving, staying := podsToLeave(pods, taint)
	if len(leaving) > 0 {
		return "the pod " + control.PodName(leaving[0]) + " to leave its out-of-service Node", nil
	}
	volumes, err := c.Cluster.VolumesToDetach(ctx, node, staying)
	if err != nil || len(volumes) == 0 {
		return "", err
	}
	return "the volume " + volumes[0] + " to detach from its out-of-service Node", nil
}

func cannotRead(vm *cloud.VM, err error) finding {
	return finding{outcome: unknown, message: fmt.Sprintf("The stopped VM %s is not started, since something cannot be read: %v", vm.ID, err)}
}
