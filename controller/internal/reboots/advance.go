package reboots

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/yc-node/yc-node/controller/internal/cloud"
	"github.com/yc-node/yc-node/controller/internal/control"
	"github.com/yc-node/yc-node/controller/internal/fleet"
	"github.com/yc-node/yc-node/internal/kube"
	"github.com/yc-node/yc-node/internal/reason"
	"github.com/yc-node/yc-node/pkg/inventory"
	"github.com/yc-node/yc-node/pkg/keys"
)

// advance takes a recorded reboot as far as it can go now. Each phase starts from a
// fresh reading, and may be entered any number of times, by any leader.
func (c *Controller) advance(ctx context.Context, reboot Reboot, view *fleet.View) {
	state := c.state(reboot.UID)
	var version string
	if cached := view.Node(reboot.Node); cached != nil {
		version = cached.ResourceVersion
	}
	hasNews := version != state.seen || !c.Now().Before(state.pollAt)
	if !c.isLoaded || !state.retry.Due(c.Now()) || !hasNews {
		return
	}
	state.seen = version
	state.pollAt = c.Now().Add(pollEvery)

	node, err := c.Cluster.Node(ctx, reboot.Node)
	if err != nil {
		c.backOff(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: reboot.Node, UID: reboot.UID}}, failed(err))
		return
	}
	if node == nil || node.UID != reboot.UID {
		_ = c.save(ctx, c.record.without(reboot.UID)) // The next Step tries again.
		return
	}
	var o *obstacle
	switch reboot.Phase {
	case Draining:
		o = c.drain(ctx, reboot, node, view)
	case Restarting:
		o = c.restart(ctx, reboot, node, view)
	case Booting:
		o = c.check(ctx, reboot, node)
	}
	if o != nil {
		c.backOff(node, o)
		return
	}
	// It has reached its next phase, or its end.
	state.warning = reason.Notice{}
	state.pollAt = time.Time{}
}

// polling is an obstacle that needs no backoff and no person.
func polling(waitingFor string) *obstacle {
	return &obstacle{waitingFor: waitingFor, retry: atNextStep}
}

// drain is rule 3.
func (c *Controller) drain(ctx context.Context, reboot Reboot, node *corev1.Node, view *fleet.View) *obstacle {
	if isWithdrawn(reboot, node) {
		return c.cancel(ctx, reboot, node)
	}
	o := c.evictAll(ctx, reboot, node, view)
	if o == nil {
		var next Reboot
		next, o = c.prepareRestart(ctx, reboot, node, view)
		if o == nil {
			return c.saveReboot(ctx, next)
		}
	}
	switch {
	case o.warning == reason.DrainBlocked:
	case c.Now().Sub(reboot.Since) >= c.Rules.DrainTimeout:
		o = &obstacle{waitingFor: "another try at a drain that timed out waiting for " + o.waitingFor, warning: reason.DrainTimedOut, message: fmt.Sprintf(
			"The drain is undone, and will be tried again: after --drain-timeout it was still waiting for %s.", o.waitingFor)}
	default:
		return o
	}
	return cmp.Or(c.release(ctx, reboot, false), o)
}

// evictAll returns nil once the Node is cordoned and its pods and their volumes have left.
func (c *Controller) evictAll(ctx context.Context, reboot Reboot, node *corev1.Node, view *fleet.View) *obstacle {
	if o := c.pause(ctx); o != nil {
		return o
	}
	if reboot.WasCordoned && !node.Spec.Unschedulable {
		// Its owner has lifted the other cordon, so the next one is ours to undo.
		reboot.WasCordoned = false
		return cmp.Or(c.saveReboot(ctx, reboot), polling("the cordon"))
	}
	if patch := cordon(node, c.record, view); patch != nil {
		// The pods are listed at the next look, by when the scheduler has seen the cordon.
		return cmp.Or(c.patch(ctx, node, patch), polling("the cordon to take effect"))
	}
	if c.HasDropped != nil && node.Labels[corev1.LabelNodeExcludeBalancers] == ourLabelValue && !c.HasDropped(node.UID) {
		return polling("the load balancers to stop sending to it")
	}
	pods, err := c.Cluster.Pods(ctx, node.Name)
	if err != nil {
		return failed(err)
	}
	sorted := c.Rules.sortPods(pods, reboot.Since)
	if sorted.blocker != "" {
		return &obstacle{waitingFor: "a pod: " + sorted.blocker, warning: reason.DrainBlocked, message: "The drain is undone, since " + sorted.blocker + "."}
	}
	var waitingFor string
	for _, pod := range sorted.toEvict {
		waitingFor = cmp.Or(waitingFor, "the pod "+control.PodName(pod)+" to end")
		if err := c.evict(ctx, pod, node); err != nil {
			waitingFor = fmt.Sprintf("the eviction of the pod %s: %.300s", control.PodName(pod), strings.TrimSuffix(err.Error(), "."))
		}
	}
	switch {
	case waitingFor != "":
		return polling(waitingFor)
	case fleet.IsUnreachable(node):
		return nil // No kubelet will end the pods or unmount their volumes. The restart does both.
	case len(sorted.terminating) > 0:
		return polling("the pod " + control.PodName(sorted.terminating[0]) + " to end")
	}
	volumes, err := c.Cluster.VolumesToDetach(ctx, node, sorted.staying)
	if err != nil {
		return failed(err)
	}
	if len(volumes) > 0 {
		return polling("the volume " + volumes[0] + " to detach")
	}
	return nil
}

func (c *Controller) evict(ctx context.Context, pod *corev1.Pod, node *corev1.Node) error {
	refusal := c.Cluster.Evict(ctx, pod)
	if refusal == nil {
		return nil
	}
	mayDelete, err := c.mayDelete(ctx, pod, refusal)
	if !mayDelete {
		return cmp.Or(err, refusal)
	}
	if err := c.Cluster.DeletePod(ctx, pod); err != nil {
		return err
	}
	c.Changed(fleet.Notice(node, reason.PodDeleted, fmt.Sprintf(
		"Deleted the pod %s, as its eviction was refused and its namespace is not among --protected-namespaces.", control.PodName(pod))))
	return nil
}

// prepareRestart makes the last checks, and returns the reboot with what rule 4 must record first.
func (c *Controller) prepareRestart(ctx context.Context, reboot Reboot, node *corev1.Node, view *fleet.View) (Reboot, *obstacle) {
	vm, err := c.Cloud.VM(ctx, reboot.VM)
	if err != nil {
		return reboot, failed(fmt.Errorf("looking the VM up: %w", err))
	}
	if err := view.CheckTie(node, &vm); err != nil {
		return reboot, &obstacle{waitingFor: "the Node to be tied to its VM: " + err.Error(), retry: afterInterval}
	}
	if vm.Status != inventory.Running {
		return reboot, &obstacle{waitingFor: fmt.Sprintf("its VM to run: it is %s", vm.Status), retry: afterInterval}
	}
	if problem := controlPlaneProblem(node, measure(c.record, view)); problem != "" {
		return reboot, polling(problem)
	}
	operations, err := c.Cloud.PowerOperations(ctx, reboot.VM)
	if err != nil {
		return reboot, failed(fmt.Errorf("listing the VM's operations: %w", err))
	}
	reboot.After = time.Time{}
	if len(operations) > 0 {
		reboot.After = operations[len(operations)-1].CreatedAt
	}
	reboot.Phase = Restarting
	reboot.Since = c.Now()
	reboot.BootID = node.Status.NodeInfo.BootID
	reboot.Request = requestOf(node)
	reboot.Key = uuid.NewString()
	if reboot.BootID == "" {
		return reboot, polling("its kubelet to report a boot ID")
	}
	return reboot, nil
}

// restart is rule 4. An earlier leader may have made the call and then gone down with
// the very VM, so the cloud is always asked first.
func (c *Controller) restart(ctx context.Context, reboot Reboot, node *corev1.Node, view *fleet.View) *obstacle {
	operations, err := c.Cloud.PowerOperations(ctx, reboot.VM)
	if err != nil && !hasBooted(reboot, node) {
		return c.cancelIfOverdue(ctx, reboot, node, restartFailed(reboot, fmt.Errorf("listing its operations: %w", err)))
	}
	if made := ourRestart(reboot, operations); made != nil {
		return c.restarted(ctx, reboot, node, made.ID)
	}
	if hasBooted(reboot, node) {
		return c.restarted(ctx, reboot, node, "")
	}

	vm, err := c.Cloud.VM(ctx, reboot.VM)
	switch {
	case err != nil:
		return c.cancelIfOverdue(ctx, reboot, node, restartFailed(reboot, fmt.Errorf("looking it up: %w", err)))
	case vm.Status == inventory.Stopped:
		return cmp.Or(c.release(ctx, reboot, false), &obstacle{waitingFor: "its VM, which was stopped meanwhile, to run", retry: afterInterval})
	case vm.Status != inventory.Running:
		// This may be our own restart, which the operations do not show yet.
		return c.cancelIfOverdue(ctx, reboot, node, restartFailed(reboot, fmt.Errorf("it is %s", vm.Status)))
	case isWithdrawn(reboot, node):
		return c.cancel(ctx, reboot, node)
	case reboot.Cause != Repair && !node.Spec.Unschedulable:
		// Someone has uncordoned it, so it may have pods again.
		return c.drainAgain(ctx, reboot)
	case requestOf(node) != reboot.Request:
		// This restart serves the newer request too.
		reboot.Request = requestOf(node)
		return c.saveReboot(ctx, reboot)
	}
	if problem := controlPlaneProblem(node, measure(c.record, view)); problem != "" {
		return polling(problem)
	}
	if o := c.pause(ctx); o != nil {
		return o
	}
	operation, err := c.Cloud.Restart(ctx, reboot.VM, reboot.Key)
	if err != nil {
		// It keeps its place: if a role is missing, the next Node would be drained in vain too.
		return restartFailed(reboot, err)
	}
	return c.restarted(ctx, reboot, node, operation.ID)
}

func restartFailed(reboot Reboot, err error) *obstacle {
	return &obstacle{waitingFor: "the restart of its VM, which has failed: " + err.Error(), warning: reason.RestartFailed, retry: afterInterval, message: fmt.Sprintf(
		"The VM %s cannot be restarted. It is tried again, and keeps its place in the queue: %v", reboot.VM, err)}
}

func (c *Controller) restarted(ctx context.Context, reboot Reboot, node *corev1.Node, operation string) *obstacle {
	reboot.Phase = Booting
	reboot.Since = c.Now()
	reboot.Operation = operation
	c.state(reboot.UID).operationDone = false
	if err := c.save(ctx, c.record.with(reboot).withRestartOf(reboot.VM, c.Now())); err != nil {
		return writeFailed(err)
	}
	c.Changed(fleet.Notice(node, reason.VMRestarted, fmt.Sprintf("Restarted the VM %s, for %s.", reboot.VM, describe(reboot.Cause, node))))
	return nil
}

func (c *Controller) drainAgain(ctx context.Context, reboot Reboot) *obstacle {
	reboot.Phase = Draining
	reboot.Since = c.Now()
	return c.saveReboot(ctx, reboot)
}

// check is rule 5.
func (c *Controller) check(ctx context.Context, reboot Reboot, node *corev1.Node) *obstacle {
	waitingFor := notBackYet(reboot, node)
	if waitingFor == "" {
		if o := c.release(ctx, reboot, true); o != nil {
			return o
		}
		c.forget(reboot.UID)
		c.Changed(fleet.Notice(node, reason.RebootFinished, "The Node is back, and Ready in its new boot."))
		return nil
	}
	if failure := c.operationFailure(ctx, reboot); failure != nil && !hasBooted(reboot, node) {
		return c.restartAnew(ctx, reboot, failure)
	}
	if c.Now().Sub(reboot.Since) < c.Rules.BootTimeout {
		return polling(waitingFor)
	}
	if reboot.Cause == Repair {
		record := c.record.without(reboot.UID)
		record.Unrepaired = append(slices.Clone(record.Unrepaired), reboot.VM)
		if err := c.save(ctx, record); err != nil {
			return writeFailed(err)
		}
		return nil
	}
	return c.cancelIfOverdue(ctx, reboot, node, &obstacle{waitingFor: waitingFor + ", past --boot-timeout", warning: reason.BootTimedOut, retry: afterInterval, message: fmt.Sprintf(
		"The Node has not come back within --boot-timeout: it is still waiting for %s. It keeps its place, which halts the queue, until it returns, "+
			"is deleted, or you %s.", waitingFor, howToCancel(reboot))})
}

func howToCancel(reboot Reboot) string {
	if reboot.Cause == Requested {
		return fmt.Sprintf("run `kubectl annotate node %s %s-`", reboot.Node, keys.AnnotationReboot)
	}
	return fmt.Sprintf("run `kubectl annotate node %s %s=true`", reboot.Node, keys.AnnotationProtect)
}

// operationFailure returns the error of a restart that has ended without restarting.
func (c *Controller) operationFailure(ctx context.Context, reboot Reboot) error {
	state := c.state(reboot.UID)
	if reboot.Operation == "" || state.operationDone {
		return nil
	}
	// If it cannot be read, the boot ID and the timeout still decide.
	operation, _ := c.Cloud.Operation(ctx, reboot.Operation, cloud.RoleOperator)
	if !operation.Done {
		return nil
	}
	state.operationDone = operation.Err == nil
	return operation.Err
}

// restartAnew goes back a phase, since the old key would only return the failed operation.
func (c *Controller) restartAnew(ctx context.Context, reboot Reboot, failure error) *obstacle {
	o := restartFailed(reboot, failure)
	o.retry = withBackoff
	if reboot.Cause == Repair {
		return cmp.Or(c.release(ctx, reboot, false), o)
	}
	return cmp.Or(c.drainAgain(ctx, reboot), o)
}

// cancelIfOverdue honors a cancellation only after --boot-timeout. Until then the VM may
// be down by our doing, and giving its place to another Node would take two down.
func (c *Controller) cancelIfOverdue(ctx context.Context, reboot Reboot, node *corev1.Node, otherwise *obstacle) *obstacle {
	if c.Now().Sub(reboot.Since) >= c.Rules.BootTimeout && isCanceled(reboot, node) {
		return c.cancel(ctx, reboot, node)
	}
	return otherwise
}

func (c *Controller) cancel(ctx context.Context, reboot Reboot, node *corev1.Node) *obstacle {
	if o := c.release(ctx, reboot, false); o != nil {
		return o
	}
	c.forget(reboot.UID)
	c.Changed(fleet.Notice(node, reason.RebootCanceled, "The reboot is canceled, since it is no longer requested. If the controller cordoned the Node, it has uncordoned it."))
	return nil
}

// release ends a reboot. The Node is put right first: until then, the record must say what is ours.
func (c *Controller) release(ctx context.Context, reboot Reboot, done bool) *obstacle {
	// Anew, since this very step may have cordoned it.
	node, err := c.Cluster.Node(ctx, reboot.Node)
	if err != nil {
		return failed(err)
	}
	if node != nil && node.UID == reboot.UID {
		if o := c.patch(ctx, node, undo(reboot, node, done)); o != nil {
			return o
		}
	}
	if err := c.save(ctx, c.record.without(reboot.UID)); err != nil {
		return writeFailed(err)
	}
	return nil
}

func (c *Controller) patch(ctx context.Context, node *corev1.Node, patch *kube.NodePatch) *obstacle {
	if patch == nil {
		return nil
	}
	err := c.Cluster.PatchNode(ctx, node, *patch)
	switch {
	case kube.IsStale(err):
		return polling("its Node, which has just changed, to be read again")
	case err != nil:
		return writeFailed(fmt.Errorf("writing the Node: %w", err))
	}
	return nil
}

func (c *Controller) saveReboot(ctx context.Context, reboot Reboot) *obstacle {
	if err := c.save(ctx, c.record.with(reboot)); err != nil {
		return writeFailed(err)
	}
	return nil
}
