// Package reboots is a queue that drains a Node, restarts its VM through the Compute
// API, and checks that it came back. This file has the rules, in the order of
// docs/reboots.md, with no I/O.
package reboots

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/yc-node/yc-node/controller/internal/cloud"
	"github.com/yc-node/yc-node/controller/internal/control"
	"github.com/yc-node/yc-node/controller/internal/fleet"
	"github.com/yc-node/yc-node/internal/kube"
	"github.com/yc-node/yc-node/internal/managed"
	"github.com/yc-node/yc-node/internal/noderole"
	"github.com/yc-node/yc-node/pkg/inventory"
	"github.com/yc-node/yc-node/pkg/keys"
)

// Rules are the operator's settings.
type Rules struct {
	MaxReboots                int
	DrainTimeout, BootTimeout time.Duration
	Window                    Window
	// MaxUnready is how many other Nodes may be NotReady, with a running VM, when a planned reboot starts.
	MaxUnready *intstr.IntOrString

	// RepairAfter is 0 where repairs are off. None starts with more Nodes NotReady than MaxUnreadyForRepair.
	RepairAfter         time.Duration
	MaxUnreadyForRepair *intstr.IntOrString

	// ProtectedNamespaces is nil where all are.
	ProtectedNamespaces labels.Selector
	DeleteEmptyDirData  bool
	// Namespace is the controller's own.
	Namespace string
}

// plannedCause returns what queues a Node for a drain and a restart, or "".
func plannedCause(node *corev1.Node) Cause {
	if _, requested := node.Annotations[keys.AnnotationReboot]; requested {
		return Requested
	}
	// After a reboot, the condition stays as it was until the agent runs again.
	condition, bootID := fleet.Condition(node, keys.ConditionRebootRequired), node.Status.NodeInfo.BootID
	isForThisBoot := strings.HasSuffix(condition.Message, " "+bootID+".")
	if condition.Status == corev1.ConditionTrue && isForThisBoot && !fleet.IsProtected(node) {
		return Required
	}
	return ""
}

// needsRepair is true for a worker whose kubelet is not heard from while its VM runs.
func needsRepair(node *corev1.Node, vm *cloud.VM) bool {
	return fleet.IsUnreachable(node) && vm != nil && vm.Status == inventory.Running && !noderole.IsControlPlane(node) && !fleet.IsProtected(node)
}

// load is what rule 1 counts.
type load struct {
	planned, repairs int
	// controlPlane is a control-plane Node that is being rebooted, or "".
	controlPlane string
	// unready are the Nodes that are NotReady with a running VM, less those that we took down.
	unready []string
	// unreadyControlPlane are the control-plane Nodes that are NotReady, whatever their VMs do.
	unreadyControlPlane []string
	nodes               int
}

func measure(record Record, view *fleet.View) load {
	l := load{nodes: len(view.Nodes)}
	for _, reboot := range record.Reboots {
		if reboot.Cause == Repair {
			l.repairs++
			continue
		}
		l.planned++
		if node := view.Node(reboot.Node); node != nil && noderole.IsControlPlane(node) {
			l.controlPlane = reboot.Node
		}
	}
	for _, node := range view.Nodes {
		if fleet.IsReady(node) {
			continue
		}
		if noderole.IsControlPlane(node) {
			l.unreadyControlPlane = append(l.unreadyControlPlane, node.Name)
		}
		weTookItDown := slices.ContainsFunc(record.Reboots, func(r Reboot) bool { return r.UID == node.UID && r.Cause != Repair })
		if vm := view.ByID(view.VMID(node)); vm != nil && vm.Status == inventory.Running && !weTookItDown {
			l.unready = append(l.unready, node.Name)
		}
	}
	return l
}

// noRoom is rule 1, for a planned reboot. It returns what the Node waits for, or "".
// workersCanGo says that some queued worker is neither backed off nor blocked.
func (r Rules) noRoom(node *corev1.Node, l load, workersCanGo bool, now time.Time) string {
	unready := len(l.unready)
	if slices.Contains(l.unready, node.Name) {
		unready--
	}
	switch {
	case !r.Window.IsOpen(now):
		return "the window of --reboot-days and --reboot-hours"
	case l.controlPlane != "":
		return "the reboot of the control-plane Node " + l.controlPlane + ", which goes alone"
	case l.planned >= r.MaxReboots:
		return fmt.Sprintf("its turn: --max-reboots allows %d at once", r.MaxReboots)
	case unready > scaled(r.MaxUnready, l.nodes):
		return fmt.Sprintf("other Nodes to be Ready: %d with a running VM are not, such as %s, which is more than --max-unready allows", unready, another(l.unready, node))
	case !noderole.IsControlPlane(node):
		return ""
	case workersCanGo || l.planned > 0:
		return "the workers: a control-plane Node goes after them, and alone"
	}
	return controlPlaneProblem(node, l)
}

// controlPlaneProblem keeps etcd's quorum. It is checked again just before the restart.
func controlPlaneProblem(node *corev1.Node, l load) string {
	if other := another(l.unreadyControlPlane, node); other != "" && noderole.IsControlPlane(node) {
		return "the control-plane Node " + other + " to be Ready"
	}
	return ""
}

// noRoomForRepair is rule 1, for a repair.
func (r Rules) noRoomForRepair(l load) string {
	switch {
	case len(l.unready) > scaled(r.MaxUnreadyForRepair, l.nodes):
		return fmt.Sprintf("fewer Nodes to be NotReady: with %d, more than --max-unready-for-repair, the network is the likelier cause", len(l.unready))
	case l.repairs > 0:
		return "its turn: one Node is repaired at a time"
	}
	return ""
}

// sortedPods is a Node's pods, by what a drain does with them.
type sortedPods struct {
	toEvict, terminating, staying []*corev1.Pod
	// blocker names a pod that must not be moved, and says why.
	blocker string
}

// sortPods is the part of rule 2 that needs no request. cordonedAt is zero before the drain.
func (r Rules) sortPods(pods []corev1.Pod, cordonedAt time.Time) sortedPods {
	var s sortedPods
	for i := range pods {
		pod := &pods[i]
		switch {
		case pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed:
		case r.stays(pod, cordonedAt):
			s.staying = append(s.staying, pod)
		case pod.DeletionTimestamp != nil:
			s.terminating = append(s.terminating, pod)
		default:
			s.toEvict = append(s.toEvict, pod)
			s.blocker = cmp.Or(s.blocker, r.blocks(pod))
		}
	}
	return s
}

// stays is true for a pod that goes down with the VM and comes back with it.
func (r Rules) stays(pod *corev1.Pod, cordonedAt time.Time) bool {
	_, isMirror := pod.Annotations[corev1.MirrorPodAnnotationKey]
	owner := metav1.GetControllerOf(pod)
	isDaemon := owner != nil && owner.Kind == "DaemonSet" && owner.APIVersion == "apps/v1"
	// Evicting our own last replica could leave nobody to finish the reboot.
	isOurs := pod.Namespace == r.Namespace && pod.Labels["app.kubernetes.io/name"] == "yc-node" && pod.Labels["app.kubernetes.io/component"] == "controller"
	// A pod that ignores the cordon may replace its evicted self here, again and again.
	cordon := &corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule}
	cameBack := !cordonedAt.IsZero() && !pod.CreationTimestamp.Time.Before(cordonedAt.Truncate(time.Second)) && control.Tolerates(pod, cordon) && r.blocks(pod) == ""
	return isMirror || isDaemon || isOurs || cameBack
}

func (r Rules) blocks(pod *corev1.Pod) string {
	owner := metav1.GetControllerOf(pod)
	hasEmptyDir := slices.ContainsFunc(pod.Spec.Volumes, func(volume corev1.Volume) bool { return volume.EmptyDir != nil })
	switch {
	case owner == nil:
		return fmt.Sprintf("the pod %s has no controller that would replace it. Delete it yourself, if that is safe", control.PodName(pod))
	case owner.Kind == "Job" && owner.APIVersion == "batch/v1":
		return fmt.Sprintf("the pod %s belongs to a Job that is running. The reboot follows when it ends", control.PodName(pod))
	case hasEmptyDir && !r.DeleteEmptyDirData:
		return fmt.Sprintf("the pod %s would lose the data of an emptyDir. If that is fine, set --delete-emptydir-data", control.PodName(pod))
	}
	return ""
}

// cordonMark is an annotation that is written with our cordon, and says that it is ours.
const cordonMark = keys.Prefix + "cordoned-for-reboot"

// ourLabelValue tells our exclusion from load balancers from a person's.
const ourLabelValue = "yc-node"

// cordon is the first half of rule 3. It returns nil if the Node needs no change.
func cordon(node *corev1.Node, record Record, view *fleet.View) *kube.NodePatch {
	var patch kube.NodePatch
	if !node.Spec.Unschedulable {
		patch.Unschedulable = new(true)
		patch.Annotations = map[string]*string{cordonMark: new("true")}
	}
	// Traffic that the last target drops for a minute is better than a balancer with no target.
	isNotLast := slices.ContainsFunc(view.Nodes, func(other *corev1.Node) bool {
		return !record.has(other.UID) && isTarget(other) && fleet.IsReady(other) && view.VM(other) != nil
	})
	if isTarget(node) && isNotLast {
		patch.Labels = map[string]*string{corev1.LabelNodeExcludeBalancers: new(ourLabelValue)}
	}
	if patch.Unschedulable == nil && patch.Labels == nil {
		return nil
	}
	return &patch
}

func isTarget(node *corev1.Node) bool {
	_, excluded := node.Labels[corev1.LabelNodeExcludeBalancers]
	return !excluded
}

// ourRestart is for rule 4. It returns the restart that followed the record, whoever
// made it, or nil. One that failed is returned only if there is no other.
func ourRestart(reboot Reboot, operations []cloud.Operation) *cloud.Operation {
	var found *cloud.Operation
	for i, operation := range operations {
		if operation.Kind == cloud.Restart && operation.CreatedAt.After(reboot.After) && (found == nil || found.Err != nil) {
			found = &operations[i]
		}
	}
	return found
}

// notBackYet is rule 5. It returns what the Node has yet to do, or "".
func notBackYet(reboot Reboot, node *corev1.Node) string {
	bootID := node.Status.NodeInfo.BootID
	record, err := managed.Parse(node.Annotations[keys.AnnotationManaged])
	switch {
	case !hasBooted(reboot, node):
		return "the kubelet to report a new boot ID"
	case !fleet.IsReady(node):
		return "the Node to be Ready"
	case err != nil:
		return fmt.Sprintf("the annotation %s, which records the boot taints, to be readable", keys.AnnotationManaged)
	case record.BootID != "" && record.BootID != bootID:
		return "the agent to place this boot's taints"
	case len(record.BootTaints)+len(record.PendingBootTaints) > 0:
		return fmt.Sprintf("the boot taints %v to be removed", slices.Concat(record.BootTaints, record.PendingBootTaints))
	}
	return ""
}

func hasBooted(reboot Reboot, node *corev1.Node) bool {
	return node.Status.NodeInfo.BootID != "" && node.Status.NodeInfo.BootID != reboot.BootID
}

// undo takes back our own cordon and label, and nobody else's. A node can write the
// mark itself, so the record must agree. With done, it removes the request too.
func undo(reboot Reboot, node *corev1.Node, done bool) *kube.NodePatch {
	patch := kube.NodePatch{Labels: map[string]*string{}, Annotations: map[string]*string{}}
	if _, marked := node.Annotations[cordonMark]; marked {
		patch.Annotations[cordonMark] = nil
		if !reboot.WasCordoned && reboot.Cause != Repair {
			patch.Unschedulable = new(false)
		}
	}
	if node.Labels[corev1.LabelNodeExcludeBalancers] == ourLabelValue {
		patch.Labels[corev1.LabelNodeExcludeBalancers] = nil
	}
	if done && reboot.Request != "" && requestOf(node) == reboot.Request {
		patch.Annotations[keys.AnnotationReboot] = nil
	}
	if len(patch.Labels)+len(patch.Annotations) == 0 {
		return nil
	}
	return &patch
}

// isWithdrawn reports whether what queued a Node has ended before its restart.
func isWithdrawn(reboot Reboot, node *corev1.Node) bool {
	if reboot.Cause == Repair {
		return !fleet.IsUnreachable(node) || fleet.IsProtected(node)
	}
	return plannedCause(node) == ""
}

// isCanceled reports whether the operator has given up on a Node that does not return.
func isCanceled(reboot Reboot, node *corev1.Node) bool {
	if reboot.Cause == Requested {
		_, requested := node.Annotations[keys.AnnotationReboot]
		return !requested
	}
	return fleet.IsProtected(node)
}

func scaled(limit *intstr.IntOrString, nodes int) int {
	value, _ := intstr.GetScaledValueFromIntOrPercent(limit, nodes, true) // The flag has checked it.
	return value
}

// another returns a name that is not the Node's, or "".
func another(names []string, node *corev1.Node) string {
	for _, name := range names {
		if name != node.Name {
			return name
		}
	}
	return ""
}
