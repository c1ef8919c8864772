package preflight

import (
	"net/netip"
	"slices"

	"github.com/yc-node/yc-node/controller/internal/cloud"
)

// peer is who is at the other end of some traffic.
type peer int

const (
	healthChecks peer = iota
	publicClients
	internalClients
	pods
)

// flow is traffic that should pass.
type flow struct {
	peer     peer
	protocol cloud.Protocol
	ports    cloud.Ports
	// podRange and isEgress are for pods only.
	podRange netip.Prefix
	isEgress bool
}

func prefixes(texts ...string) (parsed []netip.Prefix) {
	for _, text := range texts {
		parsed = append(parsed, netip.MustParsePrefix(text))
	}
	return parsed
}

var (
	// checkRanges are where the load balancers' checks come from.
	checkRanges = prefixes("198.18.235.0/24", "198.18.248.0/24")
	// noClientRanges have no client, and privateRanges none on the internet.
	noClientRanges = prefixes("198.18.0.0/15", "127.0.0.0/8", "169.254.0.0/16")
	privateRanges  = slices.Concat(noClientRanges, prefixes("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10"))
)

// covers reports whether some CIDRs, taken together, have every address of an IPv4 range.
func covers(cidrs []netip.Prefix, wanted netip.Prefix) bool {
	hasPart := false
	for _, cidr := range cidrs {
		if !cidr.Overlaps(wanted) {
			continue
		}
		if cidr.Bits() <= wanted.Bits() {
			return true
		}
		hasPart = true
	}
	if !hasPart {
		return false
	}
	lower := wanted.Masked().Addr()
	upper := lower.As4()
	upper[wanted.Bits()/8] |= 0x80 >> (wanted.Bits() % 8)
	return covers(cidrs, netip.PrefixFrom(lower, wanted.Bits()+1)) && covers(cidrs, netip.PrefixFrom(netip.AddrFrom4(upper), wanted.Bits()+1))
}

// rulesFor returns the rules that are about a flow's direction and protocol, and any of its ports.
func (f Filter) rulesFor(w flow) (rules []cloud.SecurityRule) {
	for _, group := range f.groups {
		for _, rule := range group.Rules {
			hasProtocol := rule.Protocol == cloud.AnyProtocol || rule.Protocol == w.protocol
			hasPort := rule.Ports.From <= w.ports.To && w.ports.From <= rule.Ports.To
			if rule.IsEgress == w.isEgress && hasProtocol && hasPort {
				rules = append(rules, rule)
			}
		}
	}
	return rules
}

// admits reports whether a flow passes. Checks and pods must pass from every address to
// every port. Nobody tells us who a Service's clients are, so it is enough that some pass.
func (f Filter) admits(w flow) bool {
	if w.isOfClients() {
		return len(f.clients(w)) > 0
	}
	if w.protocol == cloud.AnyProtocol {
		tcp, udp := w, w
		tcp.protocol = cloud.TCP
		udp.protocol = cloud.UDP
		return f.admits(tcp) && f.admits(udp)
	}
	// Less can pass than on the port before only where a rule has just ended.
	ports := []int64{w.ports.From}
	for _, rule := range f.rulesFor(w) {
		if rule.Ports.To < w.ports.To {
			ports = append(ports, rule.Ports.To+1)
		}
	}
	return !slices.ContainsFunc(ports, func(port int64) bool { return !f.admitsAllAt(w, port) })
}

func (f Filter) admitsAllAt(w flow, port int64) bool {
	w.ports = onePort(port)
	var cidrs []netip.Prefix
	for _, rule := range f.rulesFor(w) {
		cidrs = append(cidrs, rule.CIDRs...)
		if rule.IsForHealthChecks {
			cidrs = append(cidrs, checkRanges...)
		}
	}
	// A rule for a group stands for its NICs' own addresses, so it admits no pod.
	if w.peer == pods {
		return covers(cidrs, w.podRange)
	}
	return !slices.ContainsFunc(checkRanges, func(wanted netip.Prefix) bool { return !covers(cidrs, wanted) })
}

// clients returns the CIDRs and groups from which a flow of clients passes. A balancer keeps
// a client's address, so those of a public one are admitted by no private range and no group.
func (f Filter) clients(w flow) (sources []string) {
	ignored := noClientRanges
	if w.peer == publicClients {
		ignored = privateRanges
	}
	for _, rule := range f.rulesFor(w) {
		for _, cidr := range rule.CIDRs {
			if !covers(ignored, cidr) {
				sources = addNew(sources, cidr.String())
			}
		}
		if rule.GroupID != "" && !f.has(rule.GroupID) && w.peer == internalClients {
			sources = addNew(sources, "members of "+rule.GroupID)
		}
	}
	return sources
}

func (f Filter) has(groupID string) bool {
	return slices.ContainsFunc(f.groups, func(group cloud.SecurityGroup) bool { return group.ID == groupID })
}

// admitsOwnGroups reports whether internal clients pass if they share a group with the Nodes.
// Most Nodes have such a rule for each other, so it says little about any client.
func (f Filter) admitsOwnGroups(w flow) bool {
	return w.peer == internalClients && slices.ContainsFunc(f.rulesFor(w), func(rule cloud.SecurityRule) bool { return f.has(rule.GroupID) })
}
