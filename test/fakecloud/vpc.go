package fakecloud

import (
	"context"
	"slices"

	lbpb "github.com/yandex-cloud/go-genproto/yandex/cloud/loadbalancer/v1"
	operationpb "github.com/yandex-cloud/go-genproto/yandex/cloud/operation"
	vpcpb "github.com/yandex-cloud/go-genproto/yandex/cloud/vpc/v1"
	"google.golang.org/protobuf/proto"
)

// networkReaders are the roles that can read subnets and addresses.
var networkReaders = []string{NetworkViewer, NetworkAdmin, PublicAdmin, BalancerAdmin, PrivateBalancerAdmin}

// AddSubnet adds a subnet to DefaultFolder, which starts with DefaultSubnet. One of DefaultNetwork gets that subnet's route table.
func (c *Cloud) AddSubnet(id, networkID, zone string) {
	c.edit(func(n *network) {
		n.subnets[id] = &vpcpb.Subnet{Id: id, FolderId: DefaultFolder, NetworkId: networkID, ZoneId: zone}
		if networkID == DefaultNetwork {
			n.setSubnetTable(id, n.subnets[DefaultSubnet].GetRouteTableId())
		}
	})
}

// MoveSubnet puts a subnet into another folder, where an account may have no role.
func (c *Cloud) MoveSubnet(id, folder string) {
	c.edit(func(n *network) {
		subnet := proto.CloneOf(n.subnets[id])
		subnet.FolderId = folder
		n.subnets[id] = subnet
	})
}

// ReserveAddress makes a public address static, whether or not it is in use.
func (c *Cloud) ReserveAddress(address string) {
	c.edit(func(n *network) { n.reserved[address] = true })
}

type networkService struct {
	vpcpb.UnimplementedNetworkServiceServer
	cloud *Cloud
}

func (s networkService) Create(ctx context.Context, request *vpcpb.CreateNetworkRequest) (*operationpb.Operation, error) {
	if err := s.cloud.iam.authorize(ctx, request.GetFolderId(), NetworkAdmin); err != nil {
		return nil, err
	}
	made := &vpcpb.Network{Id: s.cloud.newID("enp"), FolderId: request.GetFolderId(), Name: request.GetName(), Labels: request.GetLabels()}
	return create(ctx, s.cloud, "network", s.cloud.network.networks, made, &vpcpb.CreateNetworkMetadata{NetworkId: made.GetId()},
		func(*network) (*vpcpb.Network, error) { return made, nil })
}

func (s networkService) Delete(ctx context.Context, request *vpcpb.DeleteNetworkRequest) (*operationpb.Operation, error) {
	found, err := find(ctx, s.cloud, s.cloud.network.networks, request.GetNetworkId(), NetworkAdmin)
	if err != nil {
		return nil, err
	}
	return remove(ctx, s.cloud, "network", s.cloud.network.networks, found, func(n *network) string {
		for _, subnet := range n.subnets {
			if subnet.GetNetworkId() == found.GetId() {
				return "Network is not empty"
			}
		}
		return ""
	})
}

type subnetService struct {
	vpcpb.UnimplementedSubnetServiceServer
	cloud *Cloud
}

func (s subnetService) Get(ctx context.Context, request *vpcpb.GetSubnetRequest) (*vpcpb.Subnet, error) {
	return answer(ctx, s.cloud, func() (*vpcpb.Subnet, error) {
		return find(ctx, s.cloud, s.cloud.network.subnets, request.GetSubnetId(), networkReaders...)
	})
}

func (s subnetService) Create(ctx context.Context, request *vpcpb.CreateSubnetRequest) (*operationpb.Operation, error) {
	if err := s.cloud.iam.authorize(ctx, request.GetFolderId(), NetworkAdmin); err != nil {
		return nil, err
	}
	made := &vpcpb.Subnet{
		Id: s.cloud.newID("e9b"), FolderId: request.GetFolderId(), Name: request.GetName(), Labels: request.GetLabels(),
		NetworkId: request.GetNetworkId(), ZoneId: request.GetZoneId(), V4CidrBlocks: request.GetV4CidrBlocks(), RouteTableId: request.GetRouteTableId(),
	}
	return create(ctx, s.cloud, "subnet", s.cloud.network.subnets, made, &vpcpb.CreateSubnetMetadata{SubnetId: made.GetId()},
		func(*network) (*vpcpb.Subnet, error) { return made, nil })
}

func (s subnetService) Delete(ctx context.Context, request *vpcpb.DeleteSubnetRequest) (*operationpb.Operation, error) {
	found, err := find(ctx, s.cloud, s.cloud.network.subnets, request.GetSubnetId(), NetworkAdmin)
	if err != nil {
		return nil, err
	}
	return remove(ctx, s.cloud, "subnet", s.cloud.network.subnets, found, func(n *network) string {
		for _, group := range n.groups {
			if slices.ContainsFunc(group.GetTargets(), func(t *lbpb.Target) bool { return t.GetSubnetId() == found.GetId() }) {
				return "Subnet is not empty"
			}
		}
		return ""
	})
}

type addressService struct {
	vpcpb.UnimplementedAddressServiceServer
	cloud *Cloud
}

func (s addressService) GetByValue(ctx context.Context, request *vpcpb.GetAddressByValueRequest) (*vpcpb.Address, error) {
	if err := s.cloud.iam.authorize(ctx, DefaultFolder, networkReaders...); err != nil {
		return nil, err
	}
	value := request.GetExternalIpv4Address()
	address := locked(s.cloud, func(n *network) *vpcpb.Address {
		return &vpcpb.Address{FolderId: DefaultFolder, Reserved: n.reserved[value], Used: n.balancerAt(value) != nil}
	})
	if !address.GetReserved() && !address.GetUsed() {
		return nil, errNotFound
	}
	return address, nil
}
