package network

import (
	"cmp"
	"reflect"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/yc-node/yc-node/controller/internal/cloud"
	"github.com/yc-node/yc-node/controller/internal/fleet"
	"github.com/yc-node/yc-node/internal/reason"
)

// The checks here restate docs/routes.md and docs/load-balancers.md from the truth, with
// none of the controllers' logic.

func (w *world) require(ok bool, broken string, about ...any) {
	if !ok {
		w.Fatalf("at %s: %s: %+v\nroutes: %v\ngroups: %+v\nbalancers: %+v\nwarnings: %+v", w.now.Format(time.TimeOnly), broken, about, w.routes, w.groups, w.balancers, w.warnings)
	}
}

func routeTo(table []cloud.Route, prefix string) *cloud.Route {
	for i, route := range table {
		if route.Prefix.String() == prefix {
			return &table[i]
		}
	}
	return nil
}

func (w *world) checkRoutes(wanted []cloud.Route) {
	if len(wanted) > w.routeQuota {
		w.overQuota++
	}
	for _, route := range w.routes {
		kept := routeTo(wanted, route.Prefix.String())
		if w.foreign[route.Prefix.String()] != "" {
			w.require(kept != nil && kept.Equal(route), "someone else's route was changed", route)
			continue
		}
		isLive := slices.ContainsFunc(w.machines, func(m *machine) bool { return m.node.Spec.PodCIDRs[0] == route.Prefix.String() })
		w.require(kept != nil || !isLive && !w.inventory.InDoubt(), "a route was removed in doubt, or from a Node", route)
	}
	for i, route := range wanted {
		w.require(routeTo(wanted[:i], route.Prefix.String()) == nil, "a route is doubled", route)
	}
}

func (w *world) checkGroup(before, after *cloud.TargetGroup) {
	w.require(w.foreign[cmp.Or(before, after).Name] == "", "someone else's group was written", before)
	if after == nil {
		w.require(!w.inventory.InDoubt(), "a group was deleted in doubt", before)
		return
	}
	w.require(after.Labels[cloud.LabelCluster] == ourName, "a group lacks our label", after)
	for _, target := range after.Targets {
		w.require(target.SubnetID == after.Targets[0].SubnetID, "a group has two subnets of one zone", after)
		w.require(!slices.Contains(w.group(theirName+"net").Targets, target), "a NIC of someone else's group was asked for", target)
	}
	if before == nil {
		return
	}
	w.require(before.Labels[cloud.LabelCluster] != "" || slices.Equal(before.Targets, after.Targets), "an adoption wrote more than labels", after)
	for _, target := range before.Targets {
		// By the listing, since a VM that it lacks is not known to be there.
		isLive := slices.ContainsFunc(w.machines, func(m *machine) bool {
			listed := w.inventory.ByID(m.vm.ID)
			return m.target() == target && !m.isExcluded() && listed != nil && listed.NICs[0] == m.vm.NICs[0]
		})
		w.require(slices.Contains(after.Targets, target) || !isLive && !w.inventory.InDoubt(), "a target was removed in doubt, or while it is wanted", target)
	}
}

func (w *world) serviceOf(balancerName string) *corev1.Service {
	for _, service := range w.services {
		if "a"+string(service.UID) == balancerName {
			return service
		}
	}
	return nil
}

func isLive(service *corev1.Service) bool {
	return service != nil && service.DeletionTimestamp == nil && service.Spec.Type == corev1.ServiceTypeLoadBalancer
}

func (w *world) checkBalancer(before, after *cloud.Balancer) {
	name := cmp.Or(before, after).Name
	service := w.serviceOf(name)
	w.require(w.foreign[name] == "", "someone else's balancer was written", before)
	switch {
	case after == nil:
		w.require(service != nil && !isLive(service) && len(service.Finalizers) > 0, "a balancer was deleted that no finalizer guards", before)
		w.require(!w.paused && !w.inventory.InDoubt() && !before.Protected, "a balancer was deleted in a pause, in doubt or under protection", before)
	case before == nil:
		w.require(w.cached != nil || service != nil && len(service.Finalizers) > 0, "a balancer was created before its finalizer", after)
		w.require(len(after.Groups) > 0, "a balancer was created with no group", after)
	case before.Labels[cloud.LabelCluster] == "":
		unlabeled := *after
		unlabeled.Labels = before.Labels
		w.require(reflect.DeepEqual(before, &unlabeled), "an adoption wrote more than labels", after)
	default:
		w.require(after.Address == before.Address && len(after.Listeners) > 0, "an address was given up", after)
		w.require(len(after.Groups) > 0 || len(before.Groups) == 0 || !isLive(service), "a live Service's balancer was left with no group", after)
	}
}

func (w *world) checkService(before, after *corev1.Service) {
	w.require(before.Spec.LoadBalancerClass == nil, "a Service of another class was written", before.Name)
	if len(after.Finalizers) >= len(before.Finalizers) {
		return
	}
	name := "a" + string(before.UID)
	w.require(!isLive(before), "a live Service lost its finalizer", name)
	if b := w.balancer(name); b != nil {
		w.require(b.Protected && len(b.Groups) == 0, "a finalizer left before its balancer", b)
		w.orphans[name] = true
	}
}

func (w *world) hasWarning(why reason.Reason, name string) bool {
	return slices.ContainsFunc(w.warnings, func(n reason.Notice) bool { return n.Reason == why && n.About.Name == name })
}

// checkEnd holds a world with no faults left to what each Node and Service should have.
func (w *world) checkEnd() {
	var wantedTargets []cloud.Target
	for _, m := range w.machines {
		route := routeTo(w.routes, m.node.Spec.PodCIDRs[0])
		isRouted := route != nil && route.NextHop == m.target().Address
		isExplained := w.hasWarning(reason.RouteFailed, m.node.Name) && (len(w.routes) == w.routeQuota || w.foreign[m.node.Spec.PodCIDRs[0]] != "")
		w.require(isRouted || isExplained, "a Node has no route, and no reason", m.node.Name)
		w.require(isRouted == (fleet.Condition(m.node, corev1.NodeNetworkUnavailable).Status == corev1.ConditionFalse), "a condition is wrong", m.node.Name)
		if !m.isExcluded() && !slices.Contains(w.group(theirName+"net").Targets, m.target()) {
			wantedTargets = append(wantedTargets, m.target())
		}
	}
	for _, route := range w.routes {
		isLive := slices.ContainsFunc(w.machines, func(m *machine) bool { return m.node.Spec.PodCIDRs[0] == route.Prefix.String() })
		w.require(isLive || w.foreign[route.Prefix.String()] != "", "a route is leaked", route)
	}
	for _, service := range w.services {
		if service.Spec.LoadBalancerClass == nil {
			w.checkServiceAtEnd(service, wantedTargets)
		} else {
			w.require(!w.hasWarning(reason.ServiceRefused, service.Name), "a Service of another class has a Warning", service.Name)
		}
	}
	isAnyLive := slices.ContainsFunc(w.services, isLive)
	for _, b := range w.balancers {
		if w.foreign[b.Name] == "" && !isLive(w.serviceOf(b.Name)) && b.Labels != nil {
			isReported := slices.ContainsFunc(w.warnings, func(n reason.Notice) bool { return n.Reason == reason.BalancerLeft && n.Subject == b.ID })
			w.require(w.orphans[b.Name] && isReported && len(b.Groups) == 0, "a balancer is leaked", b)
		}
		isAnyLive = isAnyLive || w.foreign[b.Name] == "" && len(b.Groups) > 0
	}
	for _, group := range w.groups {
		w.require(group.Labels[cloud.LabelCluster] != ourName || isAnyLive, "a group is leaked", group)
	}
}

func (w *world) checkServiceAtEnd(service *corev1.Service, wantedTargets []cloud.Target) {
	b := w.balancer("a" + string(service.UID))
	switch {
	case !isLive(service):
		w.require(len(service.Finalizers) == 0, "a finalizer is stuck", service.Name)
	case len(service.Annotations) > 0:
		w.require(w.hasWarning(reason.ServiceRefused, service.Name), "a mistyped Service has no Warning", service.Name)
	case len(wantedTargets) == 0:
		w.require(b != nil || w.hasWarning(reason.BalancerFailed, service.Name), "a Service with no targets has no Warning", service.Name)
	default:
		w.require(b != nil && len(b.Listeners) == len(service.Spec.Ports), "a Service lacks its balancer or a port", service.Name)
		w.require(len(service.Status.LoadBalancer.Ingress) == 1 && service.Status.LoadBalancer.Ingress[0].IP == b.Address, "an address is not published", service.Name)
		var targets []cloud.Target
		for _, attached := range b.Groups {
			w.require(len(w.group(attached.GroupID).Targets) > 0, "an empty group is attached", b)
			targets = append(targets, w.group(attached.GroupID).Targets...)
		}
		w.require(len(targets) == len(wantedTargets) && cloud.SameElements(targets, wantedTargets), "the targets are wrong", targets, wantedTargets)
	}
}
