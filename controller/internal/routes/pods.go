package routes

import (
	"context"
	"net/netip"
	"time"

	"github.com/yc-node/yc-node/controller/internal/cluster"
	"github.com/yc-node/yc-node/controller/internal/control"
	"github.com/yc-node/yc-node/controller/internal/fleet"
	"github.com/yc-node/yc-node/internal/reason"
)

// This file notices a CNI that gives out addresses of its own, which no route covers. Cilium and Calico do by default.

const sampleEveryIntervals = 6

// podSample has the addresses of a few pods. A CNI treats them all alike.
type podSample struct {
	pods    []podAddress
	err     error
	triedAt time.Time
}

type podAddress struct {
	name, node string
	address    netip.Addr
}

func (s *podSample) renew(ctx context.Context, api *cluster.Cluster, m control.Moment) {
	pause := sampleEveryIntervals * m.Interval
	if s.err != nil {
		pause /= 3
	}
	if m.Now.Sub(s.triedAt) < pause {
		return
	}
	pods, err := api.SomeNetworkedPods(ctx)
	s.triedAt = m.Now
	s.err = err
	if err != nil {
		return
	}
	s.pods = nil
	for _, pod := range pods {
		for _, ip := range pod.Status.PodIPs {
			if address, err := netip.ParseAddr(ip.IP); err == nil && address.Is4() {
				s.pods = append(s.pods, podAddress{cluster.FullName(pod), pod.Spec.NodeName, address})
			}
		}
	}
}

// podRows only warns, since a node writes its pods' addresses.
func (f facts) podRows() (rows []control.Row) {
	if f.sample.err != nil {
		row := control.Waiting(reason.Object{}, "It is not known whether pods have addresses that the routes cover: %s", control.Sentence(f.sample.err))
		row.Topic = "pods"
		rows = append(rows, f.WarnUnlessBrief(row, reason.ReadFailed))
	}
	for _, pod := range f.sample.pods {
		node := f.Node(pod.node)
		if node == nil || f.VM(node) == nil {
			continue
		}
		if cidr := podCIDR(node); cidr.IsValid() && !cidr.Contains(pod.address) {
			return append(rows, control.Warning(fleet.About(node), reason.RouteFailed,
				"The pod %s has the address %s, outside its Node's pod CIDR %s, so no route leads to it. The CNI must take addresses from that CIDR: "+
					"for Cilium that is ipam.mode=kubernetes, and for Calico host-local with usePodCidr. Changing that renumbers every pod. An overlay needs no routes.",
				pod.name, pod.address, cidr))
		}
	}
	return rows
}
