package plan

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/yc-node/yc-node/internal/reason"
	"github.com/yc-node/yc-node/pkg/keys"
	"github.com/yc-node/yc-node/pkg/metadata"
	"github.com/yc-node/yc-node/pkg/providerid"
)

// Subnets chooses NICs, by their subnet's ID or by their address.
type Subnets struct {
	ids    []string
	ranges []netip.Prefix
}

// ParseSubnets reads subnet IDs and CIDRs.
func ParseSubnets(entries []string) (Subnets, error) {
	var s Subnets
	for _, entry := range entries {
		if cidr, err := netip.ParsePrefix(entry); err == nil {
			s.ranges = append(s.ranges, cidr)
		} else if providerid.ValidPart(entry) {
			s.ids = append(s.ids, entry)
		} else {
			return Subnets{}, fmt.Errorf("%q is neither a subnet's ID nor a CIDR such as 10.0.0.0/16", entry)
		}
	}
	return s, nil
}

func (s Subnets) empty() bool { return len(s.ids)+len(s.ranges) == 0 }

func (s Subnets) contain(nic metadata.NIC) bool {
	return slices.Contains(s.ids, nic.SubnetID) || slices.ContainsFunc(s.ranges, func(cidr netip.Prefix) bool { return cidr.Contains(nic.IP) })
}

// wantedAddresses returns a Node's addresses and their source, or why it has none.
func (d *draft) wantedAddresses() (addresses []corev1.NodeAddress, source string, fault *reason.Notice) {
	in := d.in
	byID := len(in.Settings.InternalSubnets.ids)+len(in.Settings.ExternalSubnets.ids) > 0
	if byID && slices.ContainsFunc(in.VM.NICs, func(nic metadata.NIC) bool { return nic.SubnetID == "" }) {
		return nil, "", &reason.Notice{Reason: reason.MetadataUnavailable,
			Message: "The metadata reply lacks a NIC's subnet, which the subnet flags need. If this lasts, give them CIDRs instead of IDs."}
	}
	chosen, fault := nodeIPs(in.Node)
	if fault != nil {
		return nil, "", fault
	}
	source = fromMetadata
	if len(chosen) > 0 {
		source += " and the kubelet's --node-ip"
	}
	addresses, fault = withNodeIPs(in, chosen, vmAddresses(in.VM, in.Settings, netip.Addr{}))
	if fault == nil && !slices.ContainsFunc(addresses, ofType(corev1.NodeInternalIP)) {
		addresses, fault = d.keepOneInternal(chosen)
	}
	if fault != nil {
		return nil, "", fault
	}
	hostname := corev1.NodeAddress{Type: corev1.NodeHostName, Address: in.Node.Name}
	if i := slices.IndexFunc(in.Node.Status.Addresses, ofType(corev1.NodeHostName)); i >= 0 {
		hostname = in.Node.Status.Addresses[i]
	}
	return append(addresses, hostname), source, nil
}

// keepOneInternal is for subnet flags that leave no InternalIP, without which the
// API server and most CNIs cannot reach the node.
func (d *draft) keepOneInternal(chosen []netip.Addr) ([]corev1.NodeAddress, *reason.Notice) {
	in := d.in
	kept := in.VM.NICs[0].IP
	var nics []string
	for _, nic := range in.VM.NICs {
		nics = append(nics, fmt.Sprintf("%s in %s", nic.IP, nic.SubnetID))
		if slices.Contains(chosen, nic.IP) {
			kept = nic.IP
		}
	}
	if !in.Settings.InternalSubnets.empty() {
		// The operator has named the internal subnets, so a guess could be the wrong network.
		return nil, &reason.Notice{Reason: reason.NoInternalAddress, Message: fmt.Sprintf(
			"The subnet flags make none of the VM's NICs internal (%s), so the addresses are left as they are. "+
				"Add one of them to --internal-subnets, and keep it out of --external-subnets.", strings.Join(nics, ", "))}
	}
	d.warn(reason.NoInternalAddress, "--external-subnets covers all of the VM's NICs (%s). A Node needs an InternalIP, so %s stays one. "+
		"Take its subnet out of the flag: a public address is an ExternalIP without it.", strings.Join(nics, ", "), kept)
	return withNodeIPs(in, chosen, vmAddresses(in.VM, in.Settings, kept))
}

// vmAddresses is rule 4: InternalIPs in NIC order, then ExternalIPs, each once. The
// NIC with the address alwaysInternal, if any, ignores the subnet flags.
func vmAddresses(vm metadata.Instance, settings Settings, alwaysInternal netip.Addr) []corev1.NodeAddress {
	var internal, external []netip.Addr
	for _, nic := range vm.NICs {
		switch {
		case nic.IP == alwaysInternal:
			internal = append(internal, nic.IP)
		case settings.ExternalSubnets.contain(nic):
			external = append(external, nic.IP)
		case settings.InternalSubnets.empty() || settings.InternalSubnets.contain(nic):
			internal = append(internal, nic.IP)
		}
		external = append(external, nic.PublicIPs...)
	}
	if settings.NoExternalIPs {
		external = nil
	}
	var addresses []corev1.NodeAddress
	for i, ip := range slices.Concat(internal, external) {
		address := corev1.NodeAddress{Type: corev1.NodeInternalIP, Address: ip.String()}
		if i >= len(internal) {
			address.Type = corev1.NodeExternalIP
		}
		if !slices.ContainsFunc(addresses, withIP(ip)) {
			addresses = append(addresses, address)
		}
	}
	return addresses
}

// withNodeIPs is rule 5: the kubelet's choice goes first, and alone of its type.
func withNodeIPs(in Input, chosen []netip.Addr, listed []corev1.NodeAddress) ([]corev1.NodeAddress, *reason.Notice) {
	var first []corev1.NodeAddress
	for _, ip := range chosen {
		switch i := slices.IndexFunc(listed, withIP(ip)); {
		case i >= 0:
			first = append(first, listed[i])
		case vmHas(in.VM, ip) || slices.ContainsFunc(in.Host.Links, func(l Link) bool { return slices.Contains(l.Addresses, ip) }):
			first = append(first, corev1.NodeAddress{Type: corev1.NodeInternalIP, Address: ip.String()})
		case in.Host.LinksFault != "":
			return nil, &reason.Notice{Reason: reason.NodeIPNotFound, Message: fmt.Sprintf(
				"The kubelet's --node-ip %s is not in the VM's metadata, and the host's addresses cannot be read: %s. Allow the agent netlink sockets.",
				ip, in.Host.LinksFault)}
		default:
			return nil, &reason.Notice{Reason: reason.NodeIPNotFound, Message: fmt.Sprintf(
				"The kubelet's --node-ip %s is neither in the VM's metadata nor on an interface of the host. Correct the flag, or bring the address up.", ip)}
		}
	}
	rest := slices.DeleteFunc(listed, func(a corev1.NodeAddress) bool { return slices.ContainsFunc(first, ofType(a.Type)) })
	return append(first, rest...), nil
}

// nodeIPs returns the kubelet's --node-ip: none, one address, or a dual-stack pair.
func nodeIPs(node *corev1.Node) ([]netip.Addr, *reason.Notice) {
	var ips []netip.Addr
	for text := range strings.SplitSeq(node.Annotations[keys.AnnotationNodeIP], ",") {
		text = strings.TrimSpace(text)
		if text == "" {
			continue
		}
		ip, err := netip.ParseAddr(text)
		if err != nil {
			return nil, &reason.Notice{Reason: reason.NodeIPNotFound, Message: fmt.Sprintf(
				"The kubelet's --node-ip %.80q is not an IP address. Correct the flag and restart the kubelet.", text)}
		}
		// 0.0.0.0 and :: only say which family the kubelet prefers.
		ip = ip.Unmap()
		if !ip.IsUnspecified() && !slices.Contains(ips, ip) {
			ips = append(ips, ip)
		}
	}
	return ips, nil
}

func nodeIPNeedsHost(in Input) bool {
	chosen, _ := nodeIPs(in.Node)
	return slices.ContainsFunc(chosen, func(ip netip.Addr) bool { return !vmHas(in.VM, ip) })
}

func vmHas(vm metadata.Instance, ip netip.Addr) bool {
	return slices.ContainsFunc(vm.NICs, func(nic metadata.NIC) bool { return nic.IP == ip || slices.Contains(nic.PublicIPs, ip) })
}

func ofType(kind corev1.NodeAddressType) func(corev1.NodeAddress) bool {
	return func(a corev1.NodeAddress) bool { return a.Type == kind }
}

func withIP(ip netip.Addr) func(corev1.NodeAddress) bool {
	text := ip.String()
	return func(a corev1.NodeAddress) bool { return a.Address == text }
}

func spellAddresses(addresses []corev1.NodeAddress) string {
	spelled := make([]string, len(addresses))
	for i, a := range addresses {
		spelled[i] = string(a.Type) + "=" + a.Address
	}
	return strings.Join(spelled, ", ")
}
