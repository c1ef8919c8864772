package routes

import (
	"cmp"
	"fmt"
	"iter"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/yc-node/yc-node/controller/internal/cloud"
)

// This file is rule 2: which Node may have which pod CIDR.

// claim is a Node's pod CIDR.
type claim struct {
	node     *corev1.Node
	cidr     netip.Prefix
	standing standing
	// err says why the Node may not have it.
	err error
}

// standing orders the claims, the best first.
type standing int

const (
	// routedToIt has a route to its VM, and routedByName one with its name, as when its VM is not listed or has moved.
	routedToIt standing = iota
	routedByName
	hasVM
	// hasNoVM could get no route, and so keeps no other Node from one.
	hasNoVM
)

// claims returns each Node's IPv4 pod CIDR, by standing and then by age.
func (f facts) claims() []claim {
	byPrefix := map[netip.Prefix][]cloud.Route{}
	for _, t := range f.tables {
		for _, route := range t.Routes {
			byPrefix[route.Prefix] = append(byPrefix[route.Prefix], route)
		}
	}
	var claims []claim
	for _, node := range f.Nodes {
		if cidr := podCIDR(node); cidr.IsValid() {
			claims = append(claims, claim{node: node, cidr: cidr, standing: f.standingOf(node, byPrefix[cidr])})
		}
	}
	slices.SortStableFunc(claims, func(a, b claim) int {
		return cmp.Or(cmp.Compare(a.standing, b.standing), a.node.CreationTimestamp.Compare(b.node.CreationTimestamp.Time))
	})
	f.grant(claims)
	return claims
}

func (f facts) standingOf(node *corev1.Node, routes []cloud.Route) standing {
	vm := f.VM(node)
	leadsToIt := func(route cloud.Route) bool { return vm != nil && slices.Contains(f.ByAddress(route.NextHop), vm) }
	namesIt := func(route cloud.Route) bool {
		name := route.Labels[deckhouseLabel]
		return name == node.Name || name == cloud.LabelValue(node.Name)
	}
	switch {
	case slices.ContainsFunc(routes, leadsToIt):
		return routedToIt
	case slices.ContainsFunc(routes, namesIt):
		return routedByName
	case vm != nil:
		return hasVM
	}
	return hasNoVM
}

// grant gives an error to each claim that loses. Two that have routes already both keep them, unless they are equal.
func (r Rules) grant(claims []claim) {
	// granted has the claim of each CIDR, and containing a claim for each prefix that contains one.
	granted, containing := map[netip.Prefix]*claim{}, map[netip.Prefix]*claim{}
	for i := range claims {
		c := &claims[i]
		better := granted[c.cidr]
		if c.standing >= hasVM {
			better = containing[c.cidr]
			for wider := range widerPrefixes(c.cidr) {
				better = cmp.Or(better, granted[wider])
			}
		}
		switch {
		case !r.isInside(c.cidr):
			c.err = fmt.Errorf("its pod CIDR %s is outside --cluster-cidr", c.cidr)
		case better != nil:
			c.err = fmt.Errorf("its pod CIDR %s overlaps that of the Node %s, which has a route or is older. A pod CIDR cannot change, so drain this Node and register it again", c.cidr, better.node.Name)
		case c.standing != hasNoVM:
			granted[c.cidr] = c
			for wider := range widerPrefixes(c.cidr) {
				if containing[wider] != nil {
					break
				}
				containing[wider] = c
			}
		}
	}
}

func podCIDR(node *corev1.Node) netip.Prefix {
	for _, text := range node.Spec.PodCIDRs {
		if cidr, err := netip.ParsePrefix(text); err == nil && cidr.Addr().Is4() {
			return cidr.Masked()
		}
	}
	return netip.Prefix{}
}

// widerPrefixes yields a prefix, and then each that contains it.
func widerPrefixes(prefix netip.Prefix) iter.Seq[netip.Prefix] {
	return func(yield func(netip.Prefix) bool) {
		for bits := prefix.Bits(); bits >= 0; bits-- {
			if !yield(netip.PrefixFrom(prefix.Addr(), bits).Masked()) {
				return
			}
		}
	}
}
