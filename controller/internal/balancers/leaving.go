package balancers

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/yc-node/yc-node/controller/internal/cloud"
	"github.com/yc-node/yc-node/controller/internal/cluster"
	"github.com/yc-node/yc-node/controller/internal/control"
	"github.com/yc-node/yc-node/controller/internal/fleet"
	"github.com/yc-node/yc-node/internal/reason"
)

// This file decides when a target that is no longer wanted may go.

// findLeaving returns the targets of our groups that surely should not be there.
func (w *world) findLeaving() []cloud.Target {
	if w.NodesErr != nil || w.servicesErr != nil {
		return nil
	}
	isWanted := map[cloud.Target]bool{}
	for _, t := range w.targets.wanted {
		isWanted[t.Target] = true
	}
	var leaving []cloud.Target
	for _, group := range w.groups {
		for _, present := range group.Targets {
			if w.ourGroups[group.Name] && !isWanted[present] && w.isSurelyUnwanted(present) {
				leaving = append(leaving, present)
			}
		}
	}
	return leaving
}

func (w *world) isSurelyUnwanted(present cloud.Target) bool {
	if vm := w.vmAt(present); vm != nil {
		return w.Problem(vm.FolderID) == nil
	}
	if w.InDoubt() {
		return false
	}
	// A listing can leave a running VM out. Its Node is then still Ready.
	if name, isKnown := w.lastNodes[present]; isKnown {
		return !slices.Contains(w.targets.unlisted, name)
	}
	// A new leader cannot tell which of the targets with no VM is whose.
	return !slices.ContainsFunc(w.targets.unlisted, func(name string) bool { return !w.hadTarget[name] })
}

// servedByLeavingTargets returns the Services that a removal could cut off. A Local Service's pods go
// with their Node anyway, so for one of those, waiting helps only while new targets are on their way.
func (w *world) servedByLeavingTargets() []servedBy {
	if len(w.targets.free) == 0 || !slices.ContainsFunc(w.leaving, func(t cloud.Target) bool { return w.vmAt(t) != nil }) {
		return nil
	}
	newest := time.Time{}
	for _, t := range w.targets.free {
		if since := w.joinedAt(t.Target); since.After(newest) {
			newest = since
		}
	}
	return slices.DeleteFunc(slices.Clone(w.served), func(by servedBy) bool {
		check := by.balancer.Groups[len(by.balancer.Groups)-1].Check
		return isLocal(by.service) && w.Now.Sub(newest) > w.ZoneDelay+check.TimeToPass()+w.Intervals(noHealthyIntervals)
	})
}

// joinedAt is now for a target that is in no group yet, and zero for one that was there when this leader began.
func (w *world) joinedAt(t cloud.Target) time.Time {
	if since, isPresent := w.seenSince[t]; isPresent {
		return since
	}
	return w.Now
}

// stillNeeded returns the leaving targets without which a Service would get no traffic.
func (w *world) stillNeeded(by servedBy) []cloud.Target {
	stateOf, passedAt := map[cloud.Target]cloud.TargetState{}, map[cloud.Target]time.Time{}
	for _, attachment := range by.balancer.Groups {
		s := w.states[attachment]
		if !s.isFresh(w.Moment) {
			return w.stillNeededByTheClock(attachment.Check)
		}
		maps.Copy(stateOf, s.of)
		maps.Copy(passedAt, s.passedAt)
	}
	var serving []cloud.Target
	servedZones := map[string]bool{}
	for _, t := range w.leaving {
		if vm := w.vmAt(t); vm != nil && stateOf[t] == cloud.Healthy {
			serving = append(serving, t)
			servedZones[vm.Zone] = true
		}
	}
	anotherIsComing := !isLocal(by.service)
	for _, t := range w.targets.free {
		// A zone's first healthy target can wait for its traffic.
		healthyFor := min(w.Now.Sub(w.joinedAt(t.Target)), w.Now.Sub(passedAt[t.Target]))
		getsTraffic := servedZones[t.zone] || healthyFor >= w.ZoneDelay
		if stateOf[t.Target] == cloud.Healthy && getsTraffic {
			return nil
		}
		anotherIsComing = anotherIsComing || stateOf[t.Target] != cloud.Unhealthy
	}
	if !anotherIsComing {
		return nil
	}
	return serving
}

// stillNeededByTheClock is for states that cannot be read, which must not freeze the targets.
func (w *world) stillNeededByTheClock(check cloud.Check) []cloud.Target {
	hadTime := func(t target) bool { return w.Now.Sub(w.joinedAt(t.Target)) > w.ZoneDelay+2*check.TimeToPass() }
	if slices.ContainsFunc(w.targets.free, hadTime) {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(w.leaving), func(t cloud.Target) bool { return w.vmAt(t) == nil })
}

// decideRemovals returns the targets that go now, and gives a row to each that must wait.
func (d *decider) decideRemovals() map[cloud.Target]bool {
	// With no target left, the likelier cause is a mistyped selector or folder.
	if len(d.targets.free) == 0 {
		if len(d.leaving) > 0 {
			row := control.Waiting(reason.Object{}, "The load balancers keep their last targets, since %s", control.Sentence(d.whyNoTargets()))
			d.add("last targets", d.WarnUnlessBrief(row, reason.TargetKept))
		}
		return nil
	}
	goes := map[cloud.Target]bool{}
	for _, t := range d.leaving {
		goes[t] = true
	}
	for _, by := range d.servedByLeavingTargets() {
		for _, t := range d.stillNeeded(by) {
			if goes[t] {
				delete(goes, t)
				d.keepTarget(t, by.service)
			}
		}
	}
	return goes
}

func (d *decider) keepTarget(t cloud.Target, service *corev1.Service) {
	var object reason.Object
	if node := d.NodeOf(d.vmAt(t)); node != nil {
		object = fleet.About(node)
	}
	row := control.Waiting(cmp.Or(object, about(service)),
		"%s stays a target until another serves the Service %s. If none does, `yc-node-controller doctor` checks the other Nodes' security groups.", t.Address, cluster.FullName(service))
	d.add(fmt.Sprint("kept ", t.Address), row.WarnAfter(d.ZoneDelay+d.LongestWait(), reason.TargetKept))
}
