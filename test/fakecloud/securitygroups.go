package fakecloud

import (
	"context"
	"strings"

	vpcpb "github.com/yandex-cloud/go-genproto/yandex/cloud/vpc/v1"
	"google.golang.org/protobuf/proto"
)

// The security groups that the cloud starts with. Groups can be read, and filter no traffic here.
const (
	// OpenGroup admits everything. A NIC has it unless its Spec says otherwise.
	OpenGroup = "enp0example0000group"
	// DefaultGroup is DefaultNetwork's default one, with the rules that Yandex gives a new network's.
	DefaultGroup = "enp0example00default"
)

// The peers that a rule can name besides CIDRs and other groups.
const (
	HealthChecks = "loadbalancer_healthchecks"
	SameGroup    = "self_security_group"
)

// Ingress makes a rule as the API shows it. peers are CIDRs, or else one group's ID, HealthChecks
// or SameGroup. The ports 0 to 0 stand for a rule that has none, and so admits all.
func Ingress(protocol string, from, to int64, peers ...string) *vpcpb.SecurityGroupRule {
	numbers := map[string]int64{"ANY": -1, "ICMP": 1, "TCP": 6, "UDP": 17}
	rule := &vpcpb.SecurityGroupRule{Direction: vpcpb.SecurityGroupRule_INGRESS, ProtocolName: protocol, ProtocolNumber: numbers[protocol]}
	if to != 0 {
		rule.Ports = &vpcpb.PortRange{FromPort: from, ToPort: to}
	}
	switch peer := peers[0]; {
	case peer == HealthChecks, peer == SameGroup:
		rule.SetPredefinedTarget(peer)
	case strings.Contains(peer, "/"):
		rule.SetCidrBlocks(&vpcpb.CidrBlocks{V4CidrBlocks: peers})
	default:
		rule.SetSecurityGroupId(peer)
	}
	return rule
}

// Egress is Ingress for the other direction.
func Egress(protocol string, from, to int64, peers ...string) *vpcpb.SecurityGroupRule {
	rule := Ingress(protocol, from, to, peers...)
	rule.Direction = vpcpb.SecurityGroupRule_EGRESS
	return rule
}

func (c *Cloud) addFirstSecurityGroups() {
	const everyone = "0.0.0.0/0"
	c.securityGroups = map[string]*vpcpb.SecurityGroup{}
	c.PutSecurityGroup(OpenGroup, DefaultFolder, Ingress("ANY", 0, 0, everyone), Egress("ANY", 0, 0, everyone))
	c.PutSecurityGroup(DefaultGroup, DefaultFolder,
		Egress("ANY", 0, 0, everyone), Ingress("ANY", 0, 0, SameGroup), Ingress("ICMP", 0, 0, everyone),
		Ingress("TCP", 22, 22, everyone), Ingress("UDP", 22, 22, everyone), Ingress("TCP", 3389, 3389, everyone), Ingress("UDP", 3389, 3389, everyone))
	c.ChangeDefaultNetwork(func(network *vpcpb.Network) { network.DefaultSecurityGroupId = DefaultGroup })
}

// PutSecurityGroup adds or replaces a group of DefaultNetwork. Its name is its ID with "-name" added.
func (c *Cloud) PutSecurityGroup(id, folder string, rules ...*vpcpb.SecurityGroupRule) {
	c.edit(func(*network) {
		c.securityGroups[id] = &vpcpb.SecurityGroup{
			Id: id, Name: id + "-name", FolderId: folder, NetworkId: DefaultNetwork, Status: vpcpb.SecurityGroup_ACTIVE, Rules: rules, DefaultForNetwork: id == DefaultGroup,
		}
	})
}

// ChangeDefaultNetwork is for moving it to another folder, or taking its default group away.
func (c *Cloud) ChangeDefaultNetwork(change func(*vpcpb.Network)) {
	c.edit(func(n *network) {
		changed := proto.CloneOf(n.networks[DefaultNetwork])
		change(changed)
		n.networks[DefaultNetwork] = changed
	})
}

func (s networkService) Get(ctx context.Context, request *vpcpb.GetNetworkRequest) (*vpcpb.Network, error) {
	return answer(ctx, s.cloud, func() (*vpcpb.Network, error) {
		return find(ctx, s.cloud, s.cloud.network.networks, request.GetNetworkId(), NetworkViewer)
	})
}

type securityGroupService struct {
	vpcpb.UnimplementedSecurityGroupServiceServer
	cloud *Cloud
}

func (s securityGroupService) Get(ctx context.Context, request *vpcpb.GetSecurityGroupRequest) (*vpcpb.SecurityGroup, error) {
	return answer(ctx, s.cloud, func() (*vpcpb.SecurityGroup, error) {
		return find(ctx, s.cloud, s.cloud.securityGroups, request.GetSecurityGroupId(), NetworkViewer)
	})
}
