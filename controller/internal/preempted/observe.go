package preempted

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"

	"github.com/yc-node/yc-node/controller/internal/cloud"
	"github.com/yc-node/yc-node/controller/internal/control"
	"github.com/yc-node/yc-node/controller/internal/fleet"
	"github.com/yc-node/yc-node/internal/doctor"
	"github.com/yc-node/yc-node/pkg/inventory"
	"github.com/yc-node/yc-node/pkg/keys"
)

// These keep reads from growing with the VMs that wait, or stay stopped. The
// latter are looked at again at all only because an operation may be listed late.
const (
	recheckedWaiting = 10
	recheckedStopped = 2
)

type controller struct {
	env    *control.Env
	groups fleet.Groups
	// findings has the last look at each VM that is stopped, by ID.
	findings map[string]*finding
	// endedAt has when each start of ours ended, well or not, until a listing is newer.
	endedAt map[string]time.Time
}

// finding is one look at a stopped VM. Reading stops at the first rule that keeps it stopped.
type finding struct {
	at      time.Time
	err     error
	history history
	// hasLeftStopped says that a lookup shows another status than the listing.
	hasLeftStopped bool
	group, pause   string
	// node is as it was read last of all, or nil if it is gone.
	node    *corev1.Node
	pods    []*corev1.Pod
	volumes []*storagev1.VolumeAttachment
	// recheck is for a VM that stays stopped, or cannot be read.
	recheck control.Backoff
}

// Observe looks at a VM when its turn to be started has come, and at a few of those that were held back.
func (c *controller) Observe(ctx context.Context, m control.Moment) control.Facts {
	f := facts{Moment: m, findings: map[string]*finding{}, endedAt: c.endedAt}
	maps.DeleteFunc(c.endedAt, func(_ string, at time.Time) bool { return m.ListedAt.After(at) })
	var heldBack []*corev1.Node
	for _, node := range m.Nodes {
		vm := candidate(node, m.View)
		if vm == nil || vm.Status != inventory.Stopped || m.CheckTie(node, vm) != nil || c.env.Fleet.LeftToClusterAPI(node) {
			continue
		}
		last := c.findings[vm.ID]
		f.findings[vm.ID] = last
		switch {
		case m.MustConfirm(fleet.About(node)):
			f.findings[vm.ID] = c.examine(ctx, node, vm, m, last)
		case last == nil, !m.IsNewListing, !m.ListedAt.After(last.at), m.Attempt(cloud.VMResource(vm.ID)).InFlight:
		case last.recheck.IsDue(m.Now) && len(f.rowOf(node, vm).Writes) == 0:
			heldBack = append(heldBack, node)
		}
	}
	slices.SortStableFunc(heldBack, func(a, b *corev1.Node) int { return f.findings[m.VMID(a)].at.Compare(f.findings[m.VMID(b)].at) })
	waiting, stopped := recheckedWaiting, recheckedStopped
	for _, node := range heldBack {
		vm, left := m.VM(node), &waiting
		if f.rowOf(node, vm).State == stateLeftStopped {
			left = &stopped
		}
		if *left > 0 {
			*left--
			f.findings[vm.ID] = c.examine(ctx, node, vm, m, f.findings[vm.ID])
		}
	}
	for _, ended := range m.Ended {
		id := ended.On().Name
		c.endedAt[id] = m.Now
		if ended.Err == nil && f.findings[id] != nil {
			f.findings[id] = &finding{at: m.Now, hasLeftStopped: true}
		}
	}
	c.findings = f.findings
	return f
}

func (c *controller) examine(ctx context.Context, node *corev1.Node, vm *cloud.VM, m control.Moment, last *finding) *finding {
	found := &finding{at: m.Now}
	found.err = c.read(ctx, found, node, vm, m.View)
	if found.err != nil || found.history.why != "" || found.group != "" {
		if last != nil {
			found.recheck = last.recheck
		}
		found.recheck = found.recheck.Failed(m.Now, c.env.Intervals(1), c.env.LongestWait())
	}
	return found
}

// read reads the Node after the cloud, to leave the least time in which it can get the out-of-service taint unseen.
func (c *controller) read(ctx context.Context, found *finding, node *corev1.Node, vm *cloud.VM, view *fleet.View) error {
	operations, err := c.env.Cloud.PowerOperations(ctx, vm.ID)
	if err != nil {
		return fmt.Errorf("listing its operations: %w", err)
	}
	found.history = readHistory(operations)
	if found.history.why != "" {
		// Someone may have started it since the listing.
		current, err := c.env.Cloud.VM(ctx, vm.ID)
		found.hasLeftStopped = err == nil && current.Status != inventory.Stopped
		return err
	}
	if found.history.preemption == "" {
		return nil
	}
	found.group, err = c.groups.Of(ctx, c.env.Cloud, view, vm)
	if err != nil || found.group != "" {
		return err
	}
	found.pause, err = c.env.Cluster.Pause(ctx, keys.AnnotationPause)
	if err != nil || found.pause != "" {
		return err
	}
	found.node, err = c.env.Cluster.Node(ctx, node.Name)
	if found.node == nil || outOfService(found.node) == nil {
		return err
	}
	pods, err := c.env.Cluster.PodsOn(ctx, node.Name)
	if err != nil {
		return err
	}
	var staying []*corev1.Pod
	found.pods, staying = podsToLeave(pods, outOfService(found.node))
	found.volumes, err = c.env.Cluster.VolumesToDetach(ctx, node.Name, staying)
	return err
}

// Diagnose implements control.Diagnoser.
func (c *controller) Diagnose(ctx context.Context, report *doctor.Report, view *fleet.View) {
	c.env.CheckOperations(ctx, report, view)
}
