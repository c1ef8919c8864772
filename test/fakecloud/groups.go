package fakecloud

import (
	"context"
	"fmt"
	"slices"

	grouppb "github.com/yandex-cloud/go-genproto/yandex/cloud/compute/v1/instancegroup"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

type group struct {
	id, name, folder string
	vms              []*VM
}

// AddGroup makes an instance group that manages some VMs of one folder. It restarts none of them.
func (c *Cloud) AddGroup(name string, vms ...*VM) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.groups = append(c.groups, group{fmt.Sprintf("cl1%017d", len(c.groups)+1), name, vms[0].Spec().Folder, vms})
}

func (c *Cloud) allGroups() []group {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.groups
}

type groupService struct {
	grouppb.UnimplementedInstanceGroupServiceServer
	cloud *Cloud
}

func (s groupService) List(ctx context.Context, request *grouppb.ListInstanceGroupsRequest) (*grouppb.ListInstanceGroupsResponse, error) {
	return withHooks(ctx, s.cloud, Call{Method: ListGroups, Folder: request.GetFolderId()}, func() (*grouppb.ListInstanceGroupsResponse, error) {
		if err := s.cloud.iam.authorize(ctx, request.GetFolderId(), auditor); err != nil {
			return nil, err
		}
		var groups []*grouppb.InstanceGroup
		for _, g := range s.cloud.allGroups() {
			if g.folder == request.GetFolderId() {
				groups = append(groups, &grouppb.InstanceGroup{Id: g.id, Name: g.name, FolderId: g.folder})
			}
		}
		groups, next := page(s.cloud, groups, request.GetPageSize(), request.GetPageToken())
		return &grouppb.ListInstanceGroupsResponse{InstanceGroups: groups, NextPageToken: next}, nil
	})
}

func (s groupService) ListInstances(ctx context.Context, request *grouppb.ListInstanceGroupInstancesRequest) (*grouppb.ListInstanceGroupInstancesResponse, error) {
	return withHooks(ctx, s.cloud, Call{Method: ListGroupVMs}, func() (*grouppb.ListInstanceGroupInstancesResponse, error) {
		groups := s.cloud.allGroups()
		i := slices.IndexFunc(groups, func(g group) bool { return g.id == request.GetInstanceGroupId() })
		if i < 0 {
			return nil, status.Error(codes.NotFound, "Instance group not found")
		}
		if err := s.cloud.iam.authorize(ctx, groups[i].folder, auditor); err != nil {
			return nil, err
		}
		var instances []*grouppb.ManagedInstance
		for _, vm := range groups[i].vms {
			// A managed instance has an ID of its own, which is not the VM's.
			instances = append(instances, &grouppb.ManagedInstance{Id: "managed-" + vm.id, InstanceId: vm.id})
		}
		instances, next := page(s.cloud, instances, request.GetPageSize(), request.GetPageToken())
		return &grouppb.ListInstanceGroupInstancesResponse{Instances: instances, NextPageToken: next}, nil
	})
}
