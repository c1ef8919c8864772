package simulation

import (
	"slices"
	"time"

	lbpb "github.com/yandex-cloud/go-genproto/yandex/cloud/loadbalancer/v1"
	corev1 "k8s.io/api/core/v1"
)

// The checks here say that a Service stays reachable whenever the world allows.

func isLocal(service *corev1.Service) bool {
	return service.Spec.ExternalTrafficPolicy == corev1.ServiceExternalTrafficPolicyLocal
}

// couldBeTarget is true for a Node that is one, or would be but for a reboot.
func (w *world) couldBeTarget(m *machine) bool {
	value, isExcluded := w.node(m).Labels[corev1.LabelNodeExcludeBalancers]
	return (!isExcluded || value == ourLabel) && !m.isDeleted && (w.targetPool == "" || m.pool == w.targetPool) && !hasTarget(w.group(theirGroup), m.address)
}

func (w *world) isWanted(m *machine) bool {
	return w.couldBeTarget(m) && w.node(m).Labels[corev1.LabelNodeExcludeBalancers] == ""
}

func (w *world) hasOtherTarget(m *machine) bool {
	return slices.ContainsFunc(without(w.machines, m), w.couldBeTarget)
}

func (w *world) isBehindBalancer(p *pod) bool {
	return slices.ContainsFunc(all[*corev1.Service](w, services), func(service *corev1.Service) bool { return selects(service, p) })
}

// carries reports whether a balancer sends traffic to a machine that passes it on.
func (w *world) carries(b *lbpb.NetworkLoadBalancer, m *machine) bool {
	h := w.targets[probe{b.GetId(), m.address}]
	return h != nil && h.isHealthy && h.answers && !time.Now().Before(w.zoneOpensAt[probe{b.GetId(), h.zone}])
}

// isReachable says whether a client gets an answer, were a target and some pods gone.
func (w *world) isReachable(b *lbpb.NetworkLoadBalancer, service *corev1.Service, target *machine, isGone func(*pod) bool) bool {
	return slices.ContainsFunc(w.machines, func(m *machine) bool {
		return m != target && w.carries(b, m) && slices.ContainsFunc(w.pods, func(p *pod) bool {
			return selects(service, p) && p.serves && p.looksReady && !isGone(p) && (p.machine == m || !isLocal(service))
		})
	})
}

// wouldCut returns a Service that would lose its last way in with some of a machine's pods, or with its
// target too. It leaves out those for which waiting could not help, such as one with a single replica.
func (w *world) wouldCut(m *machine, withTarget bool, isGone func(*pod) bool) *corev1.Service {
	var target *machine
	if withTarget {
		target = m
	}
	for _, b := range w.balancers {
		service := w.serviceOf(b)
		if !isLive(service) || isUnfit(service) || time.Since(w.serviceChangedAt[service.UID]) < interval {
			continue
		}
		isElsewhere := func(other *machine) bool {
			return other != nil && other != m && w.listings.knows(other.joinedAt) && (!isLocal(service) || w.couldBeTarget(other))
		}
		couldMove := func(p *pod) bool {
			return p.kind == replicaSet && p.replicas > 1 && !p.stays() &&
				slices.ContainsFunc(w.machines, func(other *machine) bool { return isElsewhere(other) && w.fits(p.app, other) })
		}
		couldCome := slices.ContainsFunc(w.pods, func(p *pod) bool {
			return selects(service, p) && !p.isTerminating() && (isElsewhere(p.machine) || couldMove(p))
		})
		if couldCome && (!withTarget || w.hasOtherTarget(m)) && w.isReachable(b, service, nil, noPod) && !w.isReachable(b, service, target, isGone) {
			return service
		}
	}
	return nil
}

func noPod(*pod) bool { return false }

func (w *world) checkTraffic(action string, m *machine, withTarget bool, isGone func(*pod) bool) {
	if service := w.wouldCut(m, withTarget, isGone); service != nil && !w.isSurprised() {
		w.broke("traffic", "%s cuts off the Service %s", action, service.Name)
	}
}

func (w *world) checkLabelingOut(m *machine) {
	w.require(!w.couldBeTarget(m) || w.hasOtherTarget(m) || w.isSurprised(), "last target", "%s was labeled out", m)
	left := find(w.podsOn(m), func(p *pod) bool { return !p.stays() && p.serves && w.isBehindBalancer(p) })
	w.require(left == nil || m.mayBeUncordoned, "labeled out early", "%s still has %v", m, left)
}

// noteLastOfZone is for a zone's last healthy target, which still gets the zone's share for a while.
func (w *world) noteLastOfZone(m *machine, balancerID string) {
	service := w.serviceOf(w.balancer(balancerID))
	if isLive(service) && !isUnfit(service) && w.node(m).Labels[corev1.LabelNodeExcludeBalancers] == ourLabel && !w.isSurprised() {
		m.drawsTrafficUntil = time.Now().Add(w.zoneDelay)
	}
}

func (w *world) checkLeftBalancers(m *machine) {
	w.checkTraffic("restarting "+m.name, m, true, func(p *pod) bool { return p.machine == m })
	w.require(!time.Now().Before(m.drawsTrafficUntil), "zone delay", "%s was restarted while it gets its zone's share of the traffic", m)
	for _, b := range w.balancers {
		othersCarry := slices.ContainsFunc(without(w.machines, m), func(other *machine) bool { return w.carries(b, other) && w.isWanted(other) })
		w.require(!isLive(w.serviceOf(b)) || !w.carries(b, m) || !othersCarry || w.isSurprised(), "still a target", "%s was restarted while %s sends it traffic", m, b.GetId())
	}
}
