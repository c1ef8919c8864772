package fakecloud

import (
	"cmp"
	"context"

	lbpb "github.com/yandex-cloud/go-genproto/yandex/cloud/loadbalancer/v1"
	operationpb "github.com/yandex-cloud/go-genproto/yandex/cloud/operation"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
)

var balancerAdmins = []string{BalancerAdmin, PrivateBalancerAdmin}

// PutTargetGroup adds or replaces a group with no checks, as someone else's work. It fills in the ID and the folder.
func (c *Cloud) PutTargetGroup(group *lbpb.TargetGroup) *lbpb.TargetGroup {
	group.Id = cmp.Or(group.GetId(), c.newID("enp"))
	group.FolderId = cmp.Or(group.GetFolderId(), DefaultFolder)
	c.edit(func(n *network) { n.groups[group.GetId()] = proto.CloneOf(group) })
	return group
}

// TargetGroups returns those of DefaultFolder, which must not be changed.
func (c *Cloud) TargetGroups() []*lbpb.TargetGroup {
	return inFolder(c, c.network.groups, DefaultFolder, "")
}

// Target returns the VM's first NIC.
func (vm *VM) Target() *lbpb.Target {
	nic := vm.Spec().NICs[0]
	return &lbpb.Target{SubnetId: nic.Subnet, Address: nic.IP}
}

func targetKey(target *lbpb.Target) string { return target.GetAddress() + "#" + target.GetSubnetId() }

func (n *network) checkGroup(group *lbpb.TargetGroup) error {
	if len(group.GetTargets()) > 254 {
		return invalid("A target group can have a maximum of 254 targets.")
	}
	groupOf := map[string]string{}
	for id, other := range n.groups {
		for _, target := range other.GetTargets() {
			if id != group.GetId() {
				groupOf[targetKey(target)] = id
			}
		}
	}
	subnetOfZone, networkID := map[string]string{}, ""
	for _, target := range group.GetTargets() {
		subnet := n.subnets[target.GetSubnetId()]
		if subnet == nil {
			return invalid("Subnet %s not found", target.GetSubnetId())
		}
		if other := groupOf[targetKey(target)]; other != "" {
			return status.Errorf(codes.FailedPrecondition, "One of the targets already a part of the another target group: %s -> [%s]", targetKey(target), other)
		}
		groupOf[targetKey(target)] = group.GetId()
		networkID = cmp.Or(networkID, subnet.GetNetworkId())
		subnetOfZone[subnet.GetZoneId()] = cmp.Or(subnetOfZone[subnet.GetZoneId()], subnet.GetId())
		if networkID != subnet.GetNetworkId() || subnetOfZone[subnet.GetZoneId()] != subnet.GetId() {
			return invalid("Targets must be in one network, and in one subnet for each zone")
		}
	}
	return cmp.Or(checkName(group, n.groups), checkLabels(group.GetLabels(), labelKeyPattern))
}

type targetGroupService struct {
	lbpb.UnimplementedTargetGroupServiceServer
	cloud *Cloud
}

func (s targetGroupService) find(ctx context.Context, id string) (*lbpb.TargetGroup, error) {
	return find(ctx, s.cloud, s.cloud.network.groups, id, balancerAdmins...)
}

func (s targetGroupService) Get(ctx context.Context, request *lbpb.GetTargetGroupRequest) (*lbpb.TargetGroup, error) {
	return answer(ctx, s.cloud, func() (*lbpb.TargetGroup, error) { return s.find(ctx, request.GetTargetGroupId()) })
}

func (s targetGroupService) List(ctx context.Context, request *lbpb.ListTargetGroupsRequest) (*lbpb.ListTargetGroupsResponse, error) {
	return answer(ctx, s.cloud, func() (*lbpb.ListTargetGroupsResponse, error) {
		all := inFolder(s.cloud, s.cloud.network.groups, request.GetFolderId(), request.GetFilter())
		listed, next := page(s.cloud, all, request.GetPageSize(), request.GetPageToken())
		return &lbpb.ListTargetGroupsResponse{TargetGroups: listed, NextPageToken: next}, s.cloud.iam.authorize(ctx, request.GetFolderId(), balancerAdmins...)
	})
}

func (s targetGroupService) ListOperations(ctx context.Context, request *lbpb.ListTargetGroupOperationsRequest) (*lbpb.ListTargetGroupOperationsResponse, error) {
	return answer(ctx, s.cloud, func() (*lbpb.ListTargetGroupOperationsResponse, error) {
		_, err := s.find(ctx, request.GetTargetGroupId())
		listed, next := page(s.cloud, s.cloud.operations.of(request.GetTargetGroupId()), request.GetPageSize(), request.GetPageToken())
		return &lbpb.ListTargetGroupOperationsResponse{Operations: listed, NextPageToken: next}, err
	})
}

func (s targetGroupService) Create(ctx context.Context, request *lbpb.CreateTargetGroupRequest) (*operationpb.Operation, error) {
	return answer(ctx, s.cloud, func() (*operationpb.Operation, error) {
		if err := s.cloud.iam.authorize(ctx, request.GetFolderId(), balancerAdmins...); err != nil {
			return nil, err
		}
		group := &lbpb.TargetGroup{
			Id: s.cloud.newID("enp"), FolderId: request.GetFolderId(), Name: request.GetName(), Labels: request.GetLabels(), Targets: request.GetTargets(),
		}
		return create(ctx, s.cloud, "group", s.cloud.network.groups, group, &lbpb.CreateTargetGroupMetadata{TargetGroupId: group.GetId()},
			func(n *network) (*lbpb.TargetGroup, error) { return group, n.checkGroup(group) })
	})
}

func (s targetGroupService) Update(ctx context.Context, request *lbpb.UpdateTargetGroupRequest) (*operationpb.Operation, error) {
	return answer(ctx, s.cloud, func() (*operationpb.Operation, error) {
		found, err := s.find(ctx, request.GetTargetGroupId())
		if err != nil {
			return nil, err
		}
		description := describeUpdate("group", found.GetName(), request.GetUpdateMask())
		return update(ctx, s.cloud, description, s.cloud.network.groups, found, func(n *network, group *lbpb.TargetGroup) error {
			err := applyMask(request.GetUpdateMask(), map[string]func(){
				"name":        func() { group.Name = request.GetName() },
				"description": func() { group.Description = request.GetDescription() },
				"labels":      func() { group.Labels = request.GetLabels() },
				"targets":     func() { group.Targets = request.GetTargets() },
			})
			return cmp.Or(err, n.checkGroup(group))
		})
	})
}

func (s targetGroupService) Delete(ctx context.Context, request *lbpb.DeleteTargetGroupRequest) (*operationpb.Operation, error) {
	return answer(ctx, s.cloud, func() (*operationpb.Operation, error) {
		found, err := s.find(ctx, request.GetTargetGroupId())
		if err != nil {
			return nil, err
		}
		return remove(ctx, s.cloud, "group", s.cloud.network.groups, found, func(n *network) string {
			for _, balancer := range n.balancers {
				if isAttached(balancer, found.GetId()) {
					return "Target group is attached to the load balancer " + balancer.GetId()
				}
			}
			return ""
		})
	})
}
