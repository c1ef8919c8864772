package reboots

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/yc-node/yc-node/controller/internal/control"
	"github.com/yc-node/yc-node/controller/internal/fleet"
	"github.com/yc-node/yc-node/internal/noderole"
	"github.com/yc-node/yc-node/internal/reason"
)

// Plan shows the reboots that are under way, and then the queue in its order.
func (c *Controller) Plan(ctx context.Context, view *fleet.View) ([]control.Row, error) {
	c.isLoaded = false
	c.loading = control.Retry{}
	if err := c.load(ctx); err != nil {
		warning := unreadable(err)
		return []control.Row{{About: reason.Object{Kind: "ConfigMap", Name: "yc-node-reboots"}, Action: "wait", Warning: warning.Reason, Message: warning.Message}}, nil
	}
	var rows []control.Row
	for _, reboot := range c.record.Reboots {
		rows = append(rows, c.rowUnderWay(ctx, reboot, view))
	}

	c.assumeLongObserved(view)
	workersCanGo := false
	for _, q := range c.queue(view) {
		state := &nodeState{}
		row := control.Row{About: reason.Node(q.node.Name, q.node.UID), Action: "wait"}
		if !c.isStuck(q, state) {
			state.waitingFor = c.noRoom(q, measure(c.record, view), workersCanGo)
			workersCanGo = workersCanGo || state.waitingFor != "" && q.cause != Repair && !noderole.IsControlPlane(q.node)
		}
		row.Warning = state.warning.Reason
		if state.waitingFor == "" {
			reboot, o := c.try(ctx, q, view)
			if o == nil {
				c.record = c.record.with(reboot) // Only in memory, so that the next rows count it.
				rows = append(rows, rowToBegin(row, q))
				continue
			}
			state.waitingFor = o.waitingFor
			row.Warning = o.warning
		}
		row.Message = fmt.Sprintf("Queued for %s, and waits for %s.", describe(q.cause, q.node), state.waitingFor)
		rows = append(rows, row)
	}
	return rows, nil
}

// assumeLongObserved stands in for the history that a plan lacks, by the Node's own record.
func (c *Controller) assumeLongObserved(view *fleet.View) {
	c.nodes = nil
	for _, node := range view.Nodes {
		if fleet.IsUnreachable(node) {
			c.state(node.UID).unreachableSince = fleet.Condition(node, corev1.NodeReady).LastTransitionTime.Time
		}
	}
}

func rowToBegin(row control.Row, q queued) control.Row {
	if q.cause == Repair {
		row.Action, row.Change = "repair", reason.VMRestarted
		row.Message = fmt.Sprintf("Restarting the VM %s, with no drain, for %s.", q.vm.ID, describe(q.cause, q.node))
	} else {
		row.Action, row.Change = "reboot", reason.DrainStarted
		row.Message = fmt.Sprintf("Draining the Node and restarting the VM %s, for %s.", q.vm.ID, describe(q.cause, q.node))
	}
	return row
}

func (c *Controller) rowUnderWay(ctx context.Context, reboot Reboot, view *fleet.View) control.Row {
	row := control.Row{About: reason.Node(reboot.Node, reboot.UID), Action: string(reboot.Phase)}
	age := c.Now().Sub(reboot.Since).Truncate(time.Second)
	node := view.Node(reboot.Node)
	waitingFor := "the cloud to restart the VM " + reboot.VM
	switch {
	case node == nil || node.UID != reboot.UID:
		waitingFor = "the leader to notice that the Node is gone"
	case reboot.Phase == Draining:
		waitingFor = c.drainWaitsFor(ctx, reboot, node)
	case reboot.Phase == Booting:
		waitingFor = cmp.Or(notBackYet(reboot, node), "the leader to uncordon it")
		if age >= c.Rules.BootTimeout && notBackYet(reboot, node) != "" {
			row.Warning = reason.BootTimedOut
		}
	}
	row.Message = fmt.Sprintf("It has been %s for %s, and waits for %s.", reboot.Phase, age, waitingFor)
	return row
}

func (c *Controller) drainWaitsFor(ctx context.Context, reboot Reboot, node *corev1.Node) string {
	if o := c.pause(ctx); o != nil {
		return o.waitingFor
	}
	pods, err := c.Cluster.Pods(ctx, node.Name)
	if err != nil {
		return failed(err).waitingFor
	}
	sorted := c.Rules.sortPods(pods, reboot.Since)
	if leaving := slices.Concat(sorted.toEvict, sorted.terminating); len(leaving) > 0 {
		return fmt.Sprintf("%d pods to leave, such as %s", len(leaving), control.PodName(leaving[0]))
	}
	return "volumes to detach, or the last checks before the restart"
}
