// Package routes gives each Node's pod CIDR a static route to its VM. This file has
// the rules, in the order of docs/routes.md, with no I/O.
package routes

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/yc-node/yc-node/controller/internal/cloud"
	"github.com/yc-node/yc-node/controller/internal/control"
	"github.com/yc-node/yc-node/controller/internal/fleet"
)

// deckhouseLabel has the Node's name. Deckhouse's CCM knows its routes by it, so ours carry it too.
const deckhouseLabel = "yandex.cpi.flant.com/node-role"

// noRouteMessage tells our condition from that of a new Node, which can have the same reason.
const noRouteMessage = "The Node's pod CIDR has no route to its VM. The Node's Events say why."

// Rules are the operator's settings.
type Rules struct {
	// Cluster is the value of cloud.LabelCluster.
	Cluster      string
	TableIDs     []string
	ClusterCIDRs []netip.Prefix
}

// claim is a Node's pod CIDR.
type claim struct {
	node *corev1.Node
	cidr netip.Prefix
	// err says why the Node may not have it.
	err error
}

// decision is what one table should become.
type decision struct {
	routes []cloud.Route
	// Each of these describes the routes of one kind of change.
	added, changed, adopted, removed []string
	// outcomes has an entry for each Node that has a VM and a pod CIDR, or needs a Warning.
	outcomes map[string]outcome
}

type outcome struct {
	// isRouted says that the table, as it was read, has the Node's route.
	isRouted bool
	// err says why the write will not give it one.
	err error
}

var errQuota = errors.New("the cloud's quota of static routes is used up. Ask for more on the console's Quotas page")

func (r Rules) isInside(prefix netip.Prefix) bool {
	return slices.ContainsFunc(r.ClusterCIDRs, func(cluster netip.Prefix) bool {
		return cluster.Bits() <= prefix.Bits() && cluster.Contains(prefix.Addr())
	})
}

// isOurs is rule 1.
func (r Rules) isOurs(route cloud.Route) bool {
	cluster, hasCluster := route.Labels[cloud.LabelCluster]
	_, isDeckhouses := route.Labels[deckhouseLabel]
	return r.isInside(route.Prefix) && (cluster == r.Cluster || !hasCluster && isDeckhouses)
}

// claims is rule 2. It returns each Node's IPv4 pod CIDR, the oldest Node's first.
func (r Rules) claims(nodes []*corev1.Node) []claim {
	nodes = slices.Clone(nodes)
	slices.SortStableFunc(nodes, func(a, b *corev1.Node) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	var claims []claim
	// granted has the Node of each CIDR, and containing a Node for each prefix that contains one.
	granted, containing := map[netip.Prefix]string{}, map[netip.Prefix]string{}
	for _, node := range nodes {
		c := claim{node: node, cidr: podCIDR(node)}
		if !c.cidr.IsValid() {
			continue
		}
		older := containing[c.cidr]
		for wider := range widerPrefixes(c.cidr) {
			older = cmp.Or(older, granted[wider])
		}
		switch {
		case !r.isInside(c.cidr):
			c.err = fmt.Errorf("its pod CIDR %s is outside --cluster-cidr", c.cidr)
		case older != "":
			c.err = fmt.Errorf("its pod CIDR %s overlaps that of the older Node %s. Delete one of the two", c.cidr, older)
		default:
			granted[c.cidr] = node.Name
			for wider := range widerPrefixes(c.cidr) {
				if containing[wider] != "" {
					break
				}
				containing[wider] = node.Name
			}
		}
		claims = append(claims, c)
	}
	return claims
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

// decide applies rules 3 to 6. It adds routes only while the table has fewer than maxRoutes.
func (r Rules) decide(table cloud.RouteTable, claims []claim, view *fleet.View, subnets *fleet.Subnets, maxRoutes int) decision {
	d := decision{outcomes: map[string]outcome{}}
	d.keepOrRemove(r, table, claims, view.InDoubt())
	positions := map[netip.Prefix]int{}
	for i, route := range d.routes {
		positions[route.Prefix] = i
	}
	for _, c := range claims {
		vm := view.VM(c.node)
		if vm == nil {
			if err := view.WhyNoVM(c.node); err != nil {
				d.outcomes[c.node.Name] = outcome{err: err}
			}
			continue
		}
		nic, err := subnets.NIC(vm, table.NetworkID)
		position, exists := positions[c.cidr]
		isRouted := exists && err == nil && d.routes[position].NextHop == nic.Address.String()
		switch {
		case err != nil || c.err != nil:
			err = cmp.Or(c.err, err)
		case exists:
			err = d.mend(r, &d.routes[position], c, nic)
		case len(d.routes) >= maxRoutes:
			err = errQuota
		default:
			d.routes = append(d.routes, r.route(c, nic, nil))
			d.added = append(d.added, describe(c, nic))
		}
		d.outcomes[c.node.Name] = outcome{isRouted, err}
	}
	return d
}

// keepOrRemove is rules 3 and 4. A route stays while any Node has its CIDR, even one with
// no VM, so that a mistyped --vm-selector or --folder-id cuts nothing off.
func (d *decision) keepOrRemove(r Rules, table cloud.RouteTable, claims []claim, inDoubt bool) {
	isClaimed := map[netip.Prefix]bool{}
	for _, c := range claims {
		isClaimed[c.cidr] = isClaimed[c.cidr] || c.err == nil
	}
	for _, route := range table.Routes {
		if r.isOurs(route) && !isClaimed[route.Prefix] && !inDoubt {
			d.removed = append(d.removed, route.Prefix.String())
			continue
		}
		d.routes = append(d.routes, route)
	}
}

// mend is rule 5, for a route that has a Node's CIDR.
func (d *decision) mend(r Rules, route *cloud.Route, c claim, nic cloud.NIC) error {
	wanted := r.route(c, nic, route.Labels)
	_, hasCluster := route.Labels[cloud.LabelCluster]
	isRight := route.NextHop == wanted.NextHop
	switch {
	case route.Equal(wanted):
		return nil
	case !r.isOurs(*route) && !isRight:
		return fmt.Errorf("the table has a route for %s to %s, which is not this cluster's. Remove it, or point it at %s", c.cidr, route.NextHop, nic.Address)
	case !r.isOurs(*route) && hasCluster:
		return nil
	case isRight:
		d.adopted = append(d.adopted, describe(c, nic))
	default:
		d.changed = append(d.changed, describe(c, nic))
	}
	*route = wanted
	return nil
}

func (r Rules) route(c claim, nic cloud.NIC, present map[string]string) cloud.Route {
	// What a route's label may hold is not documented, so a name goes in as it is only where it is safe, or is there already.
	name := c.node.Name
	if present[deckhouseLabel] != name {
		name = cloud.LabelValue(name)
	}
	return cloud.Route{Prefix: c.cidr, NextHop: nic.Address.String(), Labels: cloud.WithLabels(present, map[string]string{cloud.LabelCluster: r.Cluster, deckhouseLabel: name})}
}

func describe(c claim, nic cloud.NIC) string {
	return fmt.Sprintf("%s to %s (%s)", c.cidr, nic.Address, c.node.Name)
}

// summary says what the write changes, or is empty where none is needed.
func (d *decision) summary() string {
	var parts []string
	for _, kind := range []struct {
		verb   string
		routes []string
	}{{"adding", d.added}, {"changing", d.changed}, {"labeling", d.adopted}, {"removing", d.removed}} {
		if len(kind.routes) > 0 {
			parts = append(parts, kind.verb+" "+control.Some(kind.routes))
		}
	}
	return strings.Join(parts, "; ")
}

// condition is rule 7. It returns nil where the Node's condition needs no change. Only its
// status counts, since CNIs write the same condition with reasons of their own.
func condition(node *corev1.Node, o outcome) *corev1.NodeCondition {
	wanted := corev1.NodeCondition{Type: corev1.NodeNetworkUnavailable}
	switch {
	case o.isRouted:
		wanted.Status = corev1.ConditionFalse
		wanted.Reason = "RouteCreated"
		wanted.Message = "The Node's pod CIDR has a route to its VM."
	case o.err != nil:
		wanted.Status = corev1.ConditionTrue
		wanted.Reason = "NoRouteCreated"
		wanted.Message = noRouteMessage
	default:
		return nil // Its route is being written.
	}
	if fleet.Condition(node, wanted.Type).Status == wanted.Status {
		return nil
	}
	return &wanted
}
