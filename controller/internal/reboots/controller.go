package reboots

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/yc-node/yc-node/controller/internal/cloud"
	"github.com/yc-node/yc-node/controller/internal/control"
	"github.com/yc-node/yc-node/controller/internal/fleet"
	"github.com/yc-node/yc-node/internal/kube"
	"github.com/yc-node/yc-node/internal/reason"
)

const (
	// pollEvery is how often a reboot that is under way is looked at.
	pollEvery = time.Second
	// firstBackoff doubles, up to 5 minutes, each time that a Node cannot be drained.
	firstBackoff = 30 * time.Second
)

// Cloud is the Compute API.
type Cloud interface {
	control.GroupLister
	VM(ctx context.Context, id string) (cloud.VM, error)
	PowerOperations(ctx context.Context, vm string) ([]cloud.Operation, error)
	Operation(ctx context.Context, id, role string) (cloud.Operation, error)
	Restart(ctx context.Context, vm, key string) (cloud.Operation, error)
}

// Cluster is Kubernetes.
type Cluster interface {
	Paused(ctx context.Context) (bool, error)
	// Node returns nil if there is none.
	Node(ctx context.Context, name string) (*corev1.Node, error)
	PatchNode(ctx context.Context, node *corev1.Node, patch kube.NodePatch) error
	LeaseRenewedAt(ctx context.Context, node string) (time.Time, error)

	Pods(ctx context.Context, node string) ([]corev1.Pod, error)
	TryEviction(ctx context.Context, pod *corev1.Pod) error
	Evict(ctx context.Context, pod *corev1.Pod) error
	DeletePod(ctx context.Context, pod *corev1.Pod) error
	NamespaceLabels(ctx context.Context, name string) (map[string]string, error)
	VolumesToDetach(ctx context.Context, node *corev1.Node, staying []*corev1.Pod) ([]string, error)

	LoadRecord(ctx context.Context) (text, version string, err error)
	SaveRecord(ctx context.Context, text, version string) (newVersion string, err error)
}

// Controller is the controller reboots.
type Controller struct {
	control.Env
	Rules   Rules
	Cloud   Cloud
	Cluster Cluster
	// HasDropped, where the controller load-balancers runs too, says that a Node which is labeled out gets no more traffic.
	HasDropped func(types.UID) bool

	// record is as stored under version. It is read again after any doubt.
	record   Record
	version  string
	isLoaded bool
	loading  control.Retry
	loadErr  error

	groups control.Groups
	// nodes is what only this leader remembers. Losing it costs some time, and nothing else.
	nodes map[types.UID]*nodeState
}

type nodeState struct {
	announced bool
	// retry is when a Node that is backed off, or whose last step failed, is next looked at.
	retry control.Retry
	// waitingFor and warning say why it does not move on.
	waitingFor string
	warning    reason.Notice
	// unreachableSince is from when it has needed a repair.
	unreachableSince time.Time
	// operationDone is set once the restart's operation has ended well.
	operationDone bool
	// pollAt is when its reboot is next looked at, unless the Node changes from seen.
	pollAt time.Time
	seen   string
}

func (c *Controller) state(uid types.UID) *nodeState {
	if c.nodes == nil {
		c.nodes = map[types.UID]*nodeState{}
	}
	if c.nodes[uid] == nil {
		c.nodes[uid] = &nodeState{}
	}
	return c.nodes[uid]
}

// forget clears what is known of a Node whose reboot is over. This Step's view may
// still show its request, which is not to be announced again.
func (c *Controller) forget(uid types.UID) { *c.state(uid) = nodeState{announced: true} }

// Step moves each reboot on as far as it can go, and then starts new ones while there is room.
func (c *Controller) Step(ctx context.Context, view *fleet.View) control.Result {
	result := control.Result{Counts: map[string]int{"waiting": 0, string(Draining): 0, string(Restarting): 0, string(Booting): 0}}
	if err := c.load(ctx); err != nil {
		result.Warn(unreadable(err))
		result.WakeAt(c.loading.At)
		return result
	}
	for _, reboot := range c.record.Reboots {
		c.advance(ctx, reboot, view)
	}
	c.forgetRepaired(ctx, view)

	queue := c.queue(view)
	c.announce(queue)
	c.startNext(ctx, queue, view, &result)
	c.summarize(queue, view, &result)
	return result
}

func (c *Controller) load(ctx context.Context) error {
	if c.isLoaded {
		return nil
	}
	if !c.loading.Due(c.Now()) {
		return c.loadErr
	}
	text, version, err := c.Cluster.LoadRecord(ctx)
	if err == nil {
		c.record, err = ParseRecord(text)
	}
	c.version = version
	c.isLoaded = err == nil
	c.loadErr = err
	c.loading.At = time.Time{}
	if err != nil {
		c.loading.At = c.Now().Add(c.Interval)
	}
	return err
}

func unreadable(err error) reason.Notice {
	return reason.Notice{Reason: reason.QueueUnreadable, Subject: "record", Message: fmt.Sprintf(
		"No Node is drained or restarted, since the ConfigMap yc-node-reboots cannot be read: %v. %s", err, RecordAdvice)}
}

// RecordAdvice is the fix for a record that cannot be read.
const RecordAdvice = "Check the controller's rights, or upgrade it. As a last resort delete the ConfigMap, " +
	"and then uncordon by hand any Node that has the annotation " + cordonMark + "."

var errRecordInDoubt = errors.New("the record must be read again")

// save stores a record. After a failure the write may still have landed, so nothing
// more is done until the record has been read again.
func (c *Controller) save(ctx context.Context, record Record) error {
	if !c.isLoaded {
		return errRecordInDoubt
	}
	version, err := c.Cluster.SaveRecord(ctx, record.String(), c.version)
	if err != nil {
		c.isLoaded = false
		return fmt.Errorf("writing the ConfigMap yc-node-reboots: %w", err)
	}
	c.record = record
	c.version = version
	return nil
}

// forgetRepaired lets a Node that has been Ready again, or is gone, have another repair.
func (c *Controller) forgetRepaired(ctx context.Context, view *fleet.View) {
	if len(c.record.Unrepaired) == 0 || len(view.Problems()) > 0 {
		return
	}
	record := c.record
	record.Unrepaired = nil
	for _, node := range view.Nodes {
		if id := view.VMID(node); !fleet.IsReady(node) && slices.Contains(c.record.Unrepaired, id) && !slices.Contains(record.Unrepaired, id) {
			record.Unrepaired = append(record.Unrepaired, id)
		}
	}
	if len(record.Unrepaired) < len(c.record.Unrepaired) {
		_ = c.save(ctx, record) // The next Step tries again.
	}
}

func (c *Controller) summarize(queue []queued, view *fleet.View, result *control.Result) {
	now := c.Now()
	current := map[types.UID]bool{}
	report := func(uid types.UID) *nodeState {
		current[uid] = true
		state := c.state(uid)
		result.Warn(state.warning)
		if state.retry.At.After(now) {
			result.WakeAt(state.retry.At)
		}
		return state
	}
	for _, reboot := range c.record.Reboots {
		result.Counts[string(reboot.Phase)]++
		if state := report(reboot.UID); state.retry.Due(now) {
			result.WakeAt(latest(state.pollAt, now))
		}
	}
	for _, q := range queue {
		if !c.record.has(q.node.UID) {
			result.Counts["waiting"]++
			report(q.node.UID)
		}
	}
	for _, node := range view.Nodes {
		if slices.Contains(c.record.Unrepaired, view.VMID(node)) && !fleet.IsReady(node) {
			result.Warn(fleet.Warning(node, reason.RepairFailed, unrepairedMessage))
		}
		if state := c.nodes[node.UID]; state != nil && !state.unreachableSince.IsZero() {
			current[node.UID] = true
			if due := state.unreachableSince.Add(c.Rules.RepairAfter); due.After(now) {
				result.WakeAt(due)
			}
		}
	}
	if !c.isLoaded {
		result.WakeAt(now.Add(pollEvery))
	}
	maps.DeleteFunc(c.nodes, func(uid types.UID, _ *nodeState) bool { return !current[uid] })
}

const unrepairedMessage = "A restart of its VM did not bring the Node back, and it gets no other until it has been Ready. " +
	"Look at the VM's serial console, or replace the VM."

func latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
