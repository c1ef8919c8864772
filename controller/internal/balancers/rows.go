package balancers

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/yc-node/yc-node/controller/internal/cloud"
	"github.com/yc-node/yc-node/controller/internal/cluster"
	"github.com/yc-node/yc-node/controller/internal/control"
	"github.com/yc-node/yc-node/internal/reason"
)

// The verbs that only this controller has.
var (
	adopt   = control.Verb{Plain: "adopt", Past: "Adopted"}
	detach  = control.Verb{Plain: "detach", Past: "Detached"}
	add     = control.Verb{Plain: "add", Past: "Added"}
	remove  = control.Verb{Plain: "remove", Past: "Removed"}
	publish = control.Verb{Plain: "publish", Past: "Published"}
)

func (d *decider) add(topic string, row control.Row) {
	row.Topic = topic
	d.rows = append(d.rows, row)
}

func (d *decider) warn(service *corev1.Service, why reason.Reason, format string, args ...any) {
	d.rows = append(d.rows, control.Warning(about(service), why, format, args...))
}

// count gives a Service its state, and its number of healthy targets. balancer may be nil.
func (d *decider) count(service *corev1.Service, balancer *cloud.Balancer) {
	if balancer != nil && carriesTraffic(balancer) {
		d.judgeHealth(servedBy{service, balancer})
		return
	}
	d.add("count", control.Row{About: about(service), State: stateWaiting, Measure: new(0.0)})
	if balancer != nil && len(balancer.Groups) == 0 {
		row := control.Waiting(about(service), "The load balancer at %s has no targets, so the Service gets no traffic. The Service's other Events say why.", balancer.Address)
		d.add("no groups", row.WarnAfter(d.Intervals(noHealthyIntervals), reason.NoHealthyTargets))
	}
}

func (d *decider) writeService(after *corev1.Service, action string, verb control.Verb, why reason.Reason, what string) {
	d.add("service", control.Writing(about(after), action, control.Write{
		Cluster: cluster.PatchService{Service: after}, Verb: verb, What: what, Change: why, Failure: reason.WriteFailed,
	}))
}

func (d *decider) writeBalancer(object reason.Object, before, after *cloud.Balancer, verb control.Verb, why reason.Reason, what string) {
	if before != nil && before.Changing {
		d.waitForCloud(object, before)
		return
	}
	write := control.Write{Cloud: cloud.WriteBalancer{Folder: d.FolderID, Before: before, After: after}, Verb: verb, What: what, Change: why, Failure: reason.BalancerFailed}
	if opensToAll(before, after) {
		// It may have asked to be private since the cache last heard of it.
		write.Requires = cluster.ServiceUnchanged{Service: d.serviceOf(after)}
	}
	row := control.Writing(object, verb.Plain, write)
	// These two cut traffic, and a cache may be behind.
	mayDelete := d.areServicesConfirmed && d.isPauseConfirmed
	row.Unconfirmed = verb == detach && !d.areServicesConfirmed || verb == control.Delete && !mayDelete
	if row.Unconfirmed && d.confirmErr != nil {
		row.Message = fmt.Sprintf("Cannot %s %s for now: %v", verb.Plain, what, d.confirmErr)
		row = d.Unreadable(row, reason.ReadFailed)
	}
	d.add("balancer", row)
}

// opensToAll reports whether a write lets traffic in on a public port that had none.
func opensToAll(before, after *cloud.Balancer) bool {
	if after == nil || after.Internal || len(after.Groups) == 0 {
		return false
	}
	isNew := func(listener cloud.Listener) bool {
		return !slices.ContainsFunc(before.Listeners, func(present cloud.Listener) bool { return present.Name == listener.Name })
	}
	return before == nil || len(before.Groups) == 0 || slices.ContainsFunc(after.Listeners, isNew)
}

// waitForCloud is for a balancer that is being created, started, stopped or deleted.
func (d *decider) waitForCloud(object reason.Object, balancer *cloud.Balancer) {
	row := control.Waiting(object, "The load balancer %s waits for an operation to end. `yc load-balancer network-load-balancer list-operations %s` shows it.", balancer.Name, balancer.ID)
	// The core reports an operation of our own.
	if !d.Attempt(cloud.BalancerResource(balancer.Name)).InFlight {
		row = row.WarnAfter(d.LongestWait(), reason.OperationStuck)
	}
	d.add("balancer", row)
}

func (d *decider) writeGroup(before, after *cloud.TargetGroup, verb control.Verb, what string) {
	request := cloud.WriteTargetGroup{Folder: d.FolderID, Before: before, After: after}
	write := control.Write{Cloud: request, Verb: verb, What: what, Change: reason.TargetsUpdated, Failure: reason.WriteFailed}
	d.rows = append(d.rows, control.Writing(request.On(), verb.Plain, write))
	d.areGroupsChanging = true
	// A NIC that is taken gets a Warning of its own, and the next write goes without it.
	if err := d.Attempt(request.On()).Err; err != nil && len(cloud.TakenTargets(err)) == 0 {
		d.groupErr = fmt.Errorf("the target group %s cannot be written: %w", request.On().Name, err)
	}
}

// waitForTargets is for a Service whose balancer cannot be made before a group is.
func (d *decider) waitForTargets(service *corev1.Service) {
	row := control.Warning(about(service), reason.BalancerFailed, "The Service's load balancer cannot be made: %s", control.Sentence(cmp.Or(d.groupErr, d.whyNoTargets())))
	if d.groupErr == nil && (d.areGroupsChanging || len(d.beingCreated) > 0) {
		row.Message = "The Service's load balancer waits for a write to a target group. `yc-node-controller doctor` shows what holds that up."
		row.Limit = d.LongestWait()
	}
	d.rows = append(d.rows, row)
}

// unreadable tells each Service that waits, since a missing role shows here first.
func (w *world) unreadable() []control.Row {
	rows := []control.Row{w.Unreadable(control.Waiting(reason.Object{}, "No load balancer is changed for now: %v", w.readErr), reason.ReadFailed)}
	for _, service := range w.services {
		if wantsBalancer(service) && w.serves(service) && publishedAddress(service) == "" {
			row := control.Warning(about(service), reason.BalancerFailed, "The Service's load balancer cannot be made: %v", w.readErr)
			rows = append(rows, w.Unreadable(row, reason.BalancerFailed))
		}
	}
	return rows
}

func protocolOf(listener cloud.Listener) string {
	if listener.UDP {
		return "UDP"
	}
	return "TCP"
}

func describeListeners(listeners []cloud.Listener) string {
	var parts []string
	for _, listener := range listeners {
		parts = append(parts, fmt.Sprintf("%s %d to %d", protocolOf(listener), listener.Port, listener.TargetPort))
	}
	return "the ports " + strings.Join(parts, ", ")
}

// describeGroups gives the check of the last attachment, since ours come after those of others.
func (d *decider) describeGroups(attachments []cloud.Attachment) string {
	var names []string
	var check cloud.Check
	for _, attachment := range attachments {
		name := attachment.GroupID
		if group := d.group(attachment.GroupID); group != nil {
			name = group.Name
		}
		names = append(names, name)
		check = attachment.Check
	}
	slices.Sort(names)
	return fmt.Sprintf("the target groups %s, checked on port %d%s every %s (timeout %s, thresholds %d and %d)",
		control.Some(names), check.Port, check.Path, check.Interval, check.Timeout, check.HealthyThreshold, check.UnhealthyThreshold)
}
