package cloud

import (
	"context"
	"net/netip"
	"strings"

	vpcpb "github.com/yandex-cloud/go-genproto/yandex/cloud/vpc/v1"
)

// Protocol is an IP protocol, as `yc` spells it.
type Protocol string

// The protocols. OtherProtocol is any one that is neither TCP nor UDP.
const (
	AnyProtocol   Protocol = "any"
	TCP           Protocol = "tcp"
	UDP           Protocol = "udp"
	OtherProtocol Protocol = "other"
)

// HealthChecksTarget is the name by which a rule admits the load balancers' checks.
const HealthChecksTarget = "loadbalancer_healthchecks"

// Ports is a range, with both of its ends.
type Ports struct{ From, To int64 }

// SecurityGroup is a list of what may pass. All else is dropped, but for replies.
type SecurityGroup struct {
	ID, Name string
	Rules    []SecurityRule
}

// SecurityRule lets some traffic pass. Its peers are one of CIDRs, GroupID and IsForHealthChecks.
type SecurityRule struct {
	IsEgress bool
	Protocol Protocol
	Ports    Ports
	// CIDRs are IPv4 only.
	CIDRs []netip.Prefix
	// GroupID stands for the NICs that have that group, which may be the rule's own.
	GroupID           string
	IsForHealthChecks bool
}

// SecurityGroup reads a group.
func (c *Cloud) SecurityGroup(ctx context.Context, id string) (SecurityGroup, error) {
	read, err := vpcpb.NewSecurityGroupServiceClient(c.conn).Get(ctx, &vpcpb.GetSecurityGroupRequest{SecurityGroupId: id})
	if err != nil {
		return SecurityGroup{}, failureOf(err, RoleNetworkViewer)
	}
	group := SecurityGroup{ID: id, Name: read.GetName()}
	for _, rule := range read.GetRules() {
		group.Rules = append(group.Rules, securityRuleOf(rule, id))
	}
	return group, nil
}

func securityRuleOf(read *vpcpb.SecurityGroupRule, ownGroupID string) SecurityRule {
	rule := SecurityRule{
		IsEgress: read.GetDirection() == vpcpb.SecurityGroupRule_EGRESS, Protocol: protocolOf(read), Ports: Ports{0, 65535},
		GroupID: read.GetSecurityGroupId(), IsForHealthChecks: read.GetPredefinedTarget() == HealthChecksTarget,
	}
	if ports := read.GetPorts(); ports != nil {
		rule.Ports = Ports{ports.GetFromPort(), ports.GetToPort()}
	}
	if read.GetPredefinedTarget() == "self_security_group" {
		rule.GroupID = ownGroupID
	}
	for _, text := range read.GetCidrBlocks().GetV4CidrBlocks() {
		if cidr, err := netip.ParsePrefix(text); err == nil {
			rule.CIDRs = append(rule.CIDRs, cidr.Masked())
		}
	}
	return rule
}

// protocolOf takes a name, IANA's number, or both. A rule with neither is for any protocol.
func protocolOf(rule *vpcpb.SecurityGroupRule) Protocol {
	name, number := strings.ToUpper(rule.GetProtocolName()), rule.GetProtocolNumber()
	switch {
	case name == "TCP", number == 6:
		return TCP
	case name == "UDP", number == 17:
		return UDP
	case name == "ANY", name == "" && number <= 0:
		return AnyProtocol
	}
	return OtherProtocol
}

// NetworkDetails is what doctor needs to know of a network.
type NetworkDetails struct {
	FolderID string
	// DefaultGroupID is the security group of the NICs that name none. It may be empty.
	DefaultGroupID string
}

// NetworkDetails reads a network.
func (c *Cloud) NetworkDetails(ctx context.Context, id string) (NetworkDetails, error) {
	read, err := vpcpb.NewNetworkServiceClient(c.conn).Get(ctx, &vpcpb.GetNetworkRequest{NetworkId: id})
	if err != nil {
		return NetworkDetails{}, failureOf(err, RoleNetworkViewer)
	}
	return NetworkDetails{read.GetFolderId(), read.GetDefaultSecurityGroupId()}, nil
}
