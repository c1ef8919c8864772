package reboots

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/yc-node/yc-node/controller/internal/cloud"
	"github.com/yc-node/yc-node/controller/internal/control"
	"github.com/yc-node/yc-node/controller/internal/fleet"
	"github.com/yc-node/yc-node/internal/noderole"
	"github.com/yc-node/yc-node/internal/reason"
	"github.com/yc-node/yc-node/pkg/inventory"
	"github.com/yc-node/yc-node/pkg/keys"
)

// triesPerStep lets a Step end, and report, while hundreds of Nodes are blocked.
const triesPerStep = 10

// queued is a Node that waits for a reboot.
type queued struct {
	node  *corev1.Node
	cause Cause
	// vm is nil, with the reason in notTied, unless the Node is tied to it.
	vm      *cloud.VM
	notTied error
}

// queue returns the waiting Nodes in order: workers before the control plane, and a VM
// that was restarted lately after the others, so that one which keeps asking starves none.
func (c *Controller) queue(view *fleet.View) []queued {
	var queue []queued
	for _, node := range view.Nodes {
		if node.DeletionTimestamp != nil || c.record.has(node.UID) {
			continue
		}
		q := queued{node: node, cause: plannedCause(node)}
		if c.isDueForRepair(node, view) {
			q.cause = Repair
		}
		if q.cause == "" {
			continue
		}
		q.vm, q.notTied = view.Tie(node)
		queue = append(queue, q)
	}
	isControlPlane := func(q queued) int {
		if noderole.IsControlPlane(q.node) {
			return 1
		}
		return 0
	}
	slices.SortStableFunc(queue, func(a, b queued) int {
		return cmp.Or(
			cmp.Compare(isControlPlane(a), isControlPlane(b)),
			c.record.Restarted[view.VMID(a.node)].Compare(c.record.Restarted[view.VMID(b.node)]),
		)
	})
	return queue
}

// isDueForRepair counts by our own clock, from when the Node was both unreachable and
// on a running VM. One that was NotReady for hours while its VM was stopped is only booting.
func (c *Controller) isDueForRepair(node *corev1.Node, view *fleet.View) bool {
	if c.Rules.RepairAfter == 0 {
		return false
	}
	vm := view.VM(node)
	if !needsRepair(node, vm) || slices.Contains(c.record.Unrepaired, vm.ID) {
		if state := c.nodes[node.UID]; state != nil {
			state.unreachableSince = time.Time{}
		}
		return false
	}
	state := c.state(node.UID)
	if state.unreachableSince.IsZero() {
		state.unreachableSince = c.Now()
	}
	return c.Now().Sub(state.unreachableSince) >= c.Rules.RepairAfter
}

// startNext goes down the queue, and begins each reboot that the rules allow. A Node
// that is backed off or blocked delays no other.
func (c *Controller) startNext(ctx context.Context, queue []queued, view *fleet.View, result *control.Result) {
	if len(queue) == 0 {
		return
	}
	l := measure(c.record, view)
	workersCanGo := false
	tries := 0
	for _, q := range queue {
		state := c.state(q.node.UID)
		if !state.retry.Due(c.Now()) || c.isStuck(q, state) {
			continue
		}
		state.waitingFor = c.noRoom(q, l, workersCanGo)
		if state.waitingFor == "" && (tries == triesPerStep || !c.isLoaded) {
			state.waitingFor = "its turn"
			result.WakeAt(c.Now().Add(pollEvery))
		}
		if state.waitingFor != "" {
			workersCanGo = workersCanGo || q.cause != Repair && !noderole.IsControlPlane(q.node)
			continue
		}
		tries++
		reboot, obstacle := c.try(ctx, q, view)
		if obstacle != nil {
			c.backOff(q.node, obstacle)
			if obstacle.retry == atNextStep {
				// That is the pause. It is the same for all, and must not let the control plane go first once it ends.
				return
			}
			continue
		}
		c.begin(ctx, reboot, q.node, view)
		l = measure(c.record, view)
	}
}

func (c *Controller) announce(queue []queued) {
	for _, q := range queue {
		if state := c.state(q.node.UID); !state.announced {
			state.announced = true
			c.Changed(fleet.Notice(q.node, reason.RebootQueued, "Queued for "+describe(q.cause, q.node)+". `yc-node-controller plan` shows what it waits for."))
		}
	}
}

// isStuck notes what keeps a Node waiting whatever room there is.
func (c *Controller) isStuck(q queued, state *nodeState) bool {
	if state.warning.Reason == reason.NodeNotTied {
		state.warning = reason.Notice{}
	}
	switch {
	case q.notTied != nil:
		state.waitingFor = fmt.Sprintf("the Node to be tied to a VM: %v", q.notTied)
		state.warning = fleet.Warning(q.node, reason.NodeNotTied, fmt.Sprintf("The Node is not rebooted, since it is not tied to a VM: %v.", q.notTied))
	case q.vm.Status != inventory.Running:
		state.waitingFor = fmt.Sprintf("its VM to run: it is %s", q.vm.Status)
	case q.node.Status.NodeInfo.BootID == "":
		state.waitingFor = "its kubelet to report a boot ID, without which a reboot cannot be checked"
	default:
		return false
	}
	return true
}

func (c *Controller) noRoom(q queued, l load, workersCanGo bool) string {
	if q.cause == Repair {
		return c.Rules.noRoomForRepair(l)
	}
	return c.Rules.noRoom(q.node, l, workersCanGo, c.Now())
}

// obstacle is why a Node cannot go on now.
type obstacle struct {
	waitingFor string
	// warning, where set, makes it a Warning with this message.
	warning reason.Reason
	message string
	// retry says when the Node is looked at again.
	retry retryKind
}

type retryKind int

const (
	withBackoff retryKind = iota
	afterInterval
	atNextStep
)

func blocked(why string) *obstacle {
	return &obstacle{waitingFor: "a pod: " + why, warning: reason.DrainBlocked, message: "The reboot waits, with no pod moved, since " + why + "."}
}

func failed(err error) *obstacle {
	return &obstacle{waitingFor: "an error to clear: " + err.Error(), warning: reason.ReadFailed, retry: afterInterval, message: fmt.Sprintf(
		"The reboot waits. `yc-node-controller doctor` checks the controller's rights. The error: %v", err)}
}

func (c *Controller) backOff(node *corev1.Node, o *obstacle) {
	state := c.state(node.UID)
	state.waitingFor = o.waitingFor
	state.warning = fleet.Warning(node, o.warning, o.message)
	switch o.retry {
	case atNextStep:
	case afterInterval:
		state.retry.At = c.Now().Add(min(c.Interval, firstBackoff))
	case withBackoff:
		state.retry.Fail(c.Now(), firstBackoff)
	}
}

// try is rule 2: it finds out, with no write, whether a reboot can begin.
func (c *Controller) try(ctx context.Context, q queued, view *fleet.View) (Reboot, *obstacle) {
	if o := c.pause(ctx); o != nil {
		return Reboot{}, o
	}
	// The cache may still show a request that has just been served.
	node, err := c.Cluster.Node(ctx, q.node.Name)
	if err != nil {
		return Reboot{}, failed(err)
	}
	reboot := Reboot{Node: q.node.Name, UID: q.node.UID, VM: q.vm.ID, Cause: q.cause, Phase: Draining, Since: c.Now()}
	if node == nil || node.UID != reboot.UID || isWithdrawn(reboot, node) {
		return Reboot{}, &obstacle{waitingFor: "its Node, which has just changed, to be checked again", retry: afterInterval}
	}
	reboot.WasCordoned = node.Spec.Unschedulable
	if q.cause == Repair {
		return c.tryRepair(ctx, reboot, node, q.vm, view)
	}
	return reboot, c.tryDrain(ctx, node)
}

func (c *Controller) pause(ctx context.Context) *obstacle {
	paused, err := c.Cluster.Paused(ctx)
	if err != nil {
		o := failed(err)
		o.retry = atNextStep
		return o
	}
	if paused {
		return &obstacle{waitingFor: "the annotation " + keys.AnnotationPause + " to be removed from the namespace kube-system", retry: atNextStep}
	}
	return nil
}

func (c *Controller) tryDrain(ctx context.Context, node *corev1.Node) *obstacle {
	pods, err := c.Cluster.Pods(ctx, node.Name)
	if err != nil {
		return failed(err)
	}
	sorted := c.Rules.sortPods(pods, time.Time{})
	if sorted.blocker != "" {
		return blocked(sorted.blocker)
	}
	for _, pod := range sorted.toEvict {
		refusal := c.Cluster.TryEviction(ctx, pod)
		if refusal == nil {
			continue
		}
		mayDelete, err := c.mayDelete(ctx, pod, refusal)
		if err != nil {
			return failed(err)
		}
		if !mayDelete {
			return blocked(fmt.Sprintf("the eviction of the pod %s is refused: %.300s", control.PodName(pod), strings.TrimSuffix(refusal.Error(), ".")))
		}
	}
	return nil
}

// mayDelete is true where a disruption budget refuses an eviction outside the protected namespaces.
func (c *Controller) mayDelete(ctx context.Context, pod *corev1.Pod, refusal error) (bool, error) {
	if c.Rules.ProtectedNamespaces == nil || !apierrors.HasStatusCause(refusal, policyv1.DisruptionBudgetCause) {
		return false, nil
	}
	namespaceLabels, err := c.Cluster.NamespaceLabels(ctx, pod.Namespace)
	return err == nil && !c.Rules.ProtectedNamespaces.Matches(labels.Set(namespaceLabels)), err
}

func (c *Controller) tryRepair(ctx context.Context, reboot Reboot, node *corev1.Node, vm *cloud.VM, view *fleet.View) (Reboot, *obstacle) {
	c.groups.Cloud = c.Cloud
	group, err := c.groups.Of(ctx, view, vm)
	if err != nil {
		return reboot, failed(fmt.Errorf("listing instance groups: %w", err))
	}
	if group != "" {
		return reboot, &obstacle{waitingFor: "its instance group, " + group + ", which repairs its own VMs"}
	}
	renewedAt, err := c.Cluster.LeaseRenewedAt(ctx, node.Name)
	if err != nil {
		return reboot, failed(err)
	}
	if c.Now().Sub(renewedAt) < c.Rules.RepairAfter {
		return reboot, &obstacle{waitingFor: "its kubelet, which has renewed its Lease, to stay silent for --repair-after"}
	}
	return c.prepareRestart(ctx, reboot, node, view)
}

// begin records a reboot before anything is done, so that any later leader can finish or undo it.
func (c *Controller) begin(ctx context.Context, reboot Reboot, node *corev1.Node, view *fleet.View) {
	if err := c.save(ctx, c.record.with(reboot)); err != nil {
		c.backOff(node, writeFailed(err))
		return
	}
	state := c.state(node.UID)
	state.warning = reason.Notice{}
	state.operationDone = false
	state.pollAt = time.Time{}
	if reboot.Phase == Draining {
		c.Changed(fleet.Notice(node, reason.DrainStarted, "Cordoning and draining the Node, for "+describe(reboot.Cause, node)+"."))
	}
	c.advance(ctx, reboot, view)
}

func writeFailed(err error) *obstacle {
	o := failed(err)
	o.warning = reason.WriteFailed
	return o
}

func describe(cause Cause, node *corev1.Node) string {
	switch cause {
	case Requested:
		return fmt.Sprintf("a reboot that the annotation %s=%.100q asks for", keys.AnnotationReboot, node.Annotations[keys.AnnotationReboot])
	case Required:
		return "a reboot that the condition " + keys.ConditionRebootRequired + " asks for"
	default:
		return "a repair, as its kubelet is silent while its VM runs"
	}
}
