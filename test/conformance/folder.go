package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	lbpb "github.com/yandex-cloud/go-genproto/yandex/cloud/loadbalancer/v1"
	operationpb "github.com/yandex-cloud/go-genproto/yandex/cloud/operation"
	vpcpb "github.com/yandex-cloud/go-genproto/yandex/cloud/vpc/v1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/yc-node/yc-node/pkg/cloudapi"
)

const name = "yc-node-conformance"

// folder is the resources that the points are checked on.
type folder struct {
	id         string
	operations operationpb.OperationServiceClient
	networks   vpcpb.NetworkServiceClient
	subnets    vpcpb.SubnetServiceClient
	tables     vpcpb.RouteTableServiceClient
	groups     lbpb.TargetGroupServiceClient
	balancers  lbpb.NetworkLoadBalancerServiceClient

	subnetID, tableID, groupID, balancerID string
	// created is in order of creation.
	created []created
}

type created struct {
	kind, id string
	remove   func(ctx context.Context, id string) (*operationpb.Operation, error)
}

func newFolder(conn grpc.ClientConnInterface, id string) *folder {
	return &folder{
		id: id, operations: operationpb.NewOperationServiceClient(conn),
		networks: vpcpb.NewNetworkServiceClient(conn), subnets: vpcpb.NewSubnetServiceClient(conn), tables: vpcpb.NewRouteTableServiceClient(conn),
		groups: lbpb.NewTargetGroupServiceClient(conn), balancers: lbpb.NewNetworkLoadBalancerServiceClient(conn),
	}
}

func ourLabels() map[string]string { return map[string]string{name: "true"} }

// await returns a function that takes a write's results, and waits for its operation. It
// waits past an interrupt, since a resource cannot be deleted while it is being changed.
func (f *folder) await(ctx context.Context) func(*operationpb.Operation, error) error {
	return func(operation *operationpb.Operation, err error) error {
		if err != nil {
			return err
		}
		id := operation.GetId()
		err = wait.PollUntilContextTimeout(context.WithoutCancel(ctx), 200*time.Millisecond, 10*time.Minute, false, func(ctx context.Context) (bool, error) {
			operation, _ = f.operations.Get(ctx, &operationpb.GetOperationRequest{OperationId: id}) // A failed look is made again.
			return operation.GetDone(), nil
		})
		return cmp.Or(err, status.FromProto(operation.GetError()).Err())
	}
}

// create returns a function that takes a Create's results. It notes the resource before it waits, so that none is left behind.
func (f *folder) create(ctx context.Context, kind string, remove func(context.Context, string) (*operationpb.Operation, error)) func(*operationpb.Operation, error) (string, error) {
	return func(operation *operationpb.Operation, err error) (string, error) {
		var metadata proto.Message
		if err == nil {
			metadata, err = operation.GetMetadata().UnmarshalNew()
		}
		if err != nil {
			return "", fmt.Errorf("creating the %s: %w", kind, err)
		}
		// Each Create's metadata has the new ID as its first field.
		fields := metadata.ProtoReflect()
		id := fields.Get(fields.Descriptor().Fields().Get(0)).String()
		f.created = append(f.created, created{kind, id, remove})
		if err := f.await(ctx)(operation, nil); err != nil {
			return id, fmt.Errorf("creating the %s: %w", kind, err)
		}
		return id, nil
	}
}

func (f *folder) setUp(ctx context.Context, zone string) error {
	networkID, err := f.create(ctx, "network", func(ctx context.Context, id string) (*operationpb.Operation, error) {
		return f.networks.Delete(ctx, &vpcpb.DeleteNetworkRequest{NetworkId: id})
	})(f.networks.Create(ctx, &vpcpb.CreateNetworkRequest{FolderId: f.id, Name: name, Labels: ourLabels()}))
	if err != nil {
		return err
	}
	f.subnetID, err = f.create(ctx, "subnet", func(ctx context.Context, id string) (*operationpb.Operation, error) {
		return f.subnets.Delete(ctx, &vpcpb.DeleteSubnetRequest{SubnetId: id})
	})(f.subnets.Create(ctx, &vpcpb.CreateSubnetRequest{
		FolderId: f.id, Name: name, Labels: ourLabels(), NetworkId: networkID, ZoneId: zone, V4CidrBlocks: []string{"10.250.0.0/24"},
	}))
	if err != nil {
		return err
	}
	f.tableID, err = f.create(ctx, "route table", func(ctx context.Context, id string) (*operationpb.Operation, error) {
		return f.tables.Delete(ctx, &vpcpb.DeleteRouteTableRequest{RouteTableId: id})
	})(f.tables.Create(ctx, &vpcpb.CreateRouteTableRequest{FolderId: f.id, Name: name, Labels: ourLabels(), NetworkId: networkID}))
	if err != nil {
		return err
	}
	f.groupID, err = f.createGroup(ctx, name)
	if err != nil {
		return err
	}
	f.balancerID, err = f.create(ctx, "load balancer", func(ctx context.Context, id string) (*operationpb.Operation, error) {
		return f.balancers.Delete(ctx, &lbpb.DeleteNetworkLoadBalancerRequest{NetworkLoadBalancerId: id})
	})(f.balancers.Create(ctx, &lbpb.CreateNetworkLoadBalancerRequest{
		FolderId: f.id, Name: name, Labels: ourLabels(), Type: lbpb.NetworkLoadBalancer_EXTERNAL,
		ListenerSpecs: []*lbpb.ListenerSpec{listener("", lbpb.Listener_TCP, 80)}, AttachedTargetGroups: f.attachment(2),
	}))
	return err
}

func (f *folder) createGroup(ctx context.Context, groupName string) (string, error) {
	return f.create(ctx, "target group", func(ctx context.Context, id string) (*operationpb.Operation, error) {
		return f.groups.Delete(ctx, &lbpb.DeleteTargetGroupRequest{TargetGroupId: id})
	})(f.groups.Create(ctx, &lbpb.CreateTargetGroupRequest{
		FolderId: f.id, Name: groupName, Labels: ourLabels(), Targets: []*lbpb.Target{{SubnetId: f.subnetID, Address: "10.250.0.10"}},
	}))
}

func (f *folder) cleanUp(ctx context.Context) error {
	var left []error
	for _, c := range slices.Backward(f.created) {
		if err := f.await(ctx)(c.remove(ctx, c.id)); err != nil && cloudapi.Code(err) != codes.NotFound {
			left = append(left, fmt.Errorf("delete the %s %s by hand: %w", c.kind, c.id, err))
		}
	}
	return errors.Join(left...)
}
