package preempted

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/yc-node/yc-node/controller/internal/cloud"
	"github.com/yc-node/yc-node/controller/internal/control"
	"github.com/yc-node/yc-node/controller/internal/fleet"
	"github.com/yc-node/yc-node/internal/reason"
	"github.com/yc-node/yc-node/pkg/inventory"
)

const (
	// pollEvery is how often a start that is under way is looked at.
	pollEvery = time.Second
	// rechecksPerListing keeps reads from growing with the VMs that stay stopped. They
	// are looked at again at all only because an operation may be listed late.
	rechecksPerListing = 2
	// examinationsPerStep lets a Step end, and report, while hundreds of VMs wait.
	examinationsPerStep = 20
)

// Cloud is the Compute API.
type Cloud interface {
	control.GroupLister
	PowerOperations(ctx context.Context, vm string) ([]cloud.Operation, error)
	Operation(ctx context.Context, id, role string) (cloud.Operation, error)
	Start(ctx context.Context, vm, key string) (cloud.Operation, error)
}

// Cluster reads Kubernetes.
type Cluster interface {
	Paused(ctx context.Context) (bool, error)
	Node(ctx context.Context, name string) (*corev1.Node, error)
	Pods(ctx context.Context, node string) ([]corev1.Pod, error)
	VolumesToDetach(ctx context.Context, node *corev1.Node, staying []*corev1.Pod) ([]string, error)
}

// Controller is the controller preempted.
type Controller struct {
	control.Env
	Cloud   Cloud
	Cluster Cluster

	groups control.Groups
	// vms has the VMs that are stopped or that we are starting, by ID.
	vms map[string]*stoppedVM
	// busyUntil is set when the folder's limit on operations is reached.
	busyUntil time.Time
	round     *fleet.Inventory
	rechecks  int
}

type stoppedVM struct {
	node *corev1.Node
	// operation is the start that is under way, and pollAt when to look at it next.
	operation string
	pollAt    time.Time
	// unanswered is set while a start may be under way whose reply was lost.
	unanswered bool
	sentAt     time.Time
	// endedAt is when the last start ended. Older listings are out of date.
	endedAt time.Time
	// refusals counts the starts that failed. Each needs a new idempotency key.
	refusals int

	last    finding
	retry   control.Retry
	warning reason.Notice
}

func (s *stoppedVM) isStarting() bool { return s.operation != "" || s.unanswered }

// Step follows the starts that are under way, and makes new ones while there is room.
func (c *Controller) Step(ctx context.Context, view *fleet.View) control.Result {
	if c.round != view.Inventory {
		c.round = view.Inventory
		c.rechecks = 0
	}
	var result control.Result
	stopped := c.track(view, &result)
	for _, id := range slices.Sorted(maps.Keys(c.vms)) {
		c.follow(ctx, id)
	}

	examined := 0
	for _, vm := range stopped {
		state := c.vms[vm.ID]
		if !c.isDue(state, view) {
			continue
		}
		if examined == examinationsPerStep {
			result.WakeAt(c.Now())
			break
		}
		examined++
		c.attempt(ctx, vm, state, view)
	}
	c.summarize(view, &result)
	return result
}

// track returns the VMs that pass rule 1, those that have waited longest first, and
// forgets the ones that run again.
func (c *Controller) track(view *fleet.View, result *control.Result) []*cloud.VM {
	if c.vms == nil {
		c.vms = map[string]*stoppedVM{}
	}
	var stopped []*cloud.VM
	isStopped := map[string]bool{}
	for _, node := range view.Nodes {
		vm := candidate(node, view)
		if vm == nil {
			continue
		}
		isStopped[vm.ID] = true
		if err := view.CheckTie(node, vm); err != nil {
			result.Warn(notTied(node, err))
			continue
		}
		if c.vms[vm.ID] == nil {
			c.vms[vm.ID] = &stoppedVM{}
		}
		c.vms[vm.ID].node = node
		stopped = append(stopped, vm)
	}
	maps.DeleteFunc(c.vms, func(id string, state *stoppedVM) bool {
		vm := view.ByID(id)
		// A start without capacity passes through PROVISIONING, and must keep its backoff.
		undecided := vm != nil && isComingUp(vm) || vm == nil && len(view.Problems()) > 0
		mayBeStarting := state.operation != "" || state.unanswered && !view.ListedAt.After(state.sentAt)
		return !isStopped[id] && !undecided && !mayBeStarting
	})
	slices.SortStableFunc(stopped, func(a, b *cloud.VM) int { return c.vms[a.ID].retry.At.Compare(c.vms[b.ID].retry.At) })
	return stopped
}

func isComingUp(vm *cloud.VM) bool {
	return vm.Status == inventory.Provisioning || vm.Status == inventory.Starting
}

func notTied(node *corev1.Node, err error) reason.Notice {
	return fleet.Warning(node, reason.NodeNotTied, fmt.Sprintf("The Node's preemptible VM is stopped, and is not started, since the Node is not tied to it: %v.", err))
}

func (c *Controller) isDue(state *stoppedVM, view *fleet.View) bool {
	switch {
	case state.operation != "", !state.retry.Due(c.Now()), view.ListedAt.Before(state.endedAt):
		return false
	case state.last.outcome == staysStopped && c.rechecks == rechecksPerListing:
		return false
	}
	return state.unanswered || c.startsUnderWay(view) < maxStarts && !c.Now().Before(c.busyUntil)
}

// startsUnderWay is rule 5. It also counts those that an earlier leader made.
func (c *Controller) startsUnderWay(view *fleet.View) int {
	count := 0
	for _, state := range c.vms {
		if state.isStarting() {
			count++
		}
	}
	for _, node := range view.Nodes {
		vm := view.ByID(view.VMID(node))
		if vm == nil || !vm.Preemptible || !isComingUp(vm) {
			continue
		}
		if state := c.vms[vm.ID]; state == nil || !state.isStarting() && state.endedAt.Before(view.ListedAt) {
			count++
		}
	}
	return count
}

func (c *Controller) attempt(ctx context.Context, vm *cloud.VM, state *stoppedVM, view *fleet.View) {
	previous := state.last
	if previous.outcome == staysStopped {
		c.rechecks++
	}
	found := c.examine(ctx, state.node, vm, view)
	state.last = found
	if found.outcome != unknown {
		state.unanswered = false
	}
	switch found.outcome {
	case alreadyStarting:
		state.operation = found.history.starting
	case staysStopped:
		state.warning = reason.Notice{}
		state.retry.Fail(c.Now(), c.Interval)
		if previous.message != found.message {
			c.Changed(fleet.Notice(state.node, reason.VMLeftStopped, found.message))
		}
	case mustWait:
		state.warning = reason.Notice{}
		state.retry.At = c.Now().Add(c.Interval)
	case unknown:
		state.warning = fleet.Warning(state.node, reason.ReadFailed, found.message)
		state.retry.Fail(c.Now(), c.Interval)
	case mayStart:
		c.start(ctx, vm.ID, state, found.history)
	}
}

func (c *Controller) start(ctx context.Context, id string, state *stoppedVM, h history) {
	// A leader that resumes after a lost reply comes to the same key.
	operation, err := c.Cloud.Start(ctx, id, cloud.Key("start", id, h.preemption, h.failedStarts, state.refusals))
	if err != nil {
		state.sentAt = c.Now()
		state.unanswered = !cloud.WasRefused(err)
		c.failed(id, state, err)
		return
	}
	state.operation = operation.ID
	c.observe(id, state, operation)
}

func (c *Controller) follow(ctx context.Context, id string) {
	state := c.vms[id]
	if state.operation == "" || c.Now().Before(state.pollAt) {
		return
	}
	operation, err := c.Cloud.Operation(ctx, state.operation, cloud.RoleOperator)
	switch {
	case err == nil:
		c.observe(id, state, operation)
	case cloud.WasRefused(err):
		// The VM's own list of operations can still tell how it went.
		state.operation = ""
		state.unanswered = true
		state.retry.At = c.Now().Add(c.Interval)
	default:
		state.pollAt = c.Now().Add(c.Interval)
	}
}

func (c *Controller) observe(id string, state *stoppedVM, operation cloud.Operation) {
	// An error can be set before the end, and until then the operation takes up room.
	if !operation.Done {
		state.pollAt = c.Now().Add(pollEvery)
		return
	}
	state.operation = ""
	if operation.Err != nil {
		c.failed(id, state, operation.Err)
		return
	}
	*state = stoppedVM{node: state.node, endedAt: c.Now()}
	c.Changed(fleet.Notice(state.node, reason.VMStarted, fmt.Sprintf("Started the VM %s, which was preempted.", id)))
}

func (c *Controller) failed(id string, state *stoppedVM, err error) {
	now := c.Now()
	if cloud.WasRefused(err) {
		state.refusals++
	}
	switch {
	case cloud.IsBusy(err):
		c.busyUntil = now.Add(c.Interval)
		return
	case cloud.IsNoCapacity(err):
		state.warning = fleet.Warning(state.node, reason.NoCapacity, fmt.Sprintf(
			"The preempted VM %s cannot start, since its zone has no capacity for it now. It is tried again, at least every 5 minutes.", id))
	default:
		state.warning = fleet.Warning(state.node, reason.StartFailed, fmt.Sprintf("The preempted VM %s cannot be started, and is tried again: %v", id, err))
	}
	state.retry.Fail(now, c.Interval)
}

func (c *Controller) summarize(view *fleet.View, result *control.Result) {
	now := c.Now()
	result.Counts = map[string]int{"starting": 0, "waiting": 0, "left-stopped": 0}
	if c.busyUntil.After(now) {
		result.WakeAt(c.busyUntil)
	}
	for _, state := range c.vms {
		result.Warn(state.warning)
		switch {
		case state.operation != "":
			result.Counts["starting"]++
			result.WakeAt(state.pollAt)
		case state.last.outcome == staysStopped:
			result.Counts["left-stopped"]++
		case state.endedAt.Before(view.ListedAt) || state.endedAt.IsZero():
			result.Counts["waiting"]++
			if state.retry.At.After(now) {
				result.WakeAt(state.retry.At)
			}
		}
	}
}

// Plan implements control.Controller.
func (c *Controller) Plan(ctx context.Context, view *fleet.View) ([]control.Row, error) {
	var rows []control.Row
	room := maxStarts - c.startsUnderWay(view)
	for _, node := range view.Nodes {
		vm := candidate(node, view)
		if vm == nil {
			continue
		}
		row := control.Row{About: reason.Node(node.Name, node.UID), Action: "wait"}
		if err := view.CheckTie(node, vm); err != nil {
			row.Warning, row.Message = reason.NodeNotTied, notTied(node, err).Message
			rows = append(rows, row)
			continue
		}
		found := c.examine(ctx, node, vm, view)
		row.Message = found.message
		switch {
		case found.outcome == staysStopped:
			row.Action = "leave-stopped"
		case found.outcome == unknown:
			row.Warning = reason.ReadFailed
		case found.outcome == mayStart && room > 0:
			room--
			row.Action, row.Change = "start", reason.VMStarted
		case found.outcome == mayStart:
			row.Message = fmt.Sprintf("The VM %s was preempted, and waits its turn: at most %d starts are under way at once.", vm.ID, maxStarts)
		}
		rows = append(rows, row)
	}
	return rows, nil
}
