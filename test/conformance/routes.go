package main

import (
	"cmp"
	"context"
	"fmt"

	operationpb "github.com/yandex-cloud/go-genproto/yandex/cloud/operation"
	vpcpb "github.com/yandex-cloud/go-genproto/yandex/cloud/vpc/v1"
	"google.golang.org/protobuf/types/known/fieldmaskpb"

	"github.com/yc-node/yc-node/pkg/cloudapi"
)

const defaultRouteQuota = 256

func route(prefix, nodeName string) *vpcpb.StaticRoute {
	route := &vpcpb.StaticRoute{Labels: map[string]string{"yc-node-cluster": name, "yandex.cpi.flant.com/node-role": nodeName}}
	route.SetDestinationPrefix(prefix)
	route.SetNextHopAddress(vmAddress)
	return route
}

func (f *folder) updateTable(routes []*vpcpb.StaticRoute, mask ...string) write {
	return call(f.tables.Update, &vpcpb.UpdateRouteTableRequest{
		RouteTableId: f.tableID, Name: name, StaticRoutes: routes, UpdateMask: &fieldmaskpb.FieldMask{Paths: mask},
	})
}

func oneRoute(nodeName string) []*vpcpb.StaticRoute {
	return []*vpcpb.StaticRoute{route("10.244.0.0/24", nodeName)}
}

func (f *folder) setRoute(nodeName string) write {
	return f.updateTable(oneRoute(nodeName), "static_routes")
}

func (f *folder) readSubnetTable(ctx context.Context) (outcome, error) {
	subnet, err := f.subnets.Get(ctx, &vpcpb.GetSubnetRequest{SubnetId: f.subnetID})
	return shownIf(subnet.GetRouteTableId() == f.tableID, err)
}

func routeLabeled(value string) check {
	return func(f *folder, ctx context.Context) (outcome, error) {
		return acceptance(f.do(ctx, f.setRoute(value)))
	}
}

func (f *folder) writeBusyTable(ctx context.Context) (refusal, err error) {
	return f.writeTwice(ctx, f.setRoute("first"), f.setRoute("second"))
}

// exceedRouteQuota asks for more than the whole quota in one write, so that a refusal takes none of it.
func (f *folder) exceedRouteQuota(ctx context.Context) (refusal, err error) {
	var routes []*vpcpb.StaticRoute
	for i := range defaultRouteQuota + 1 {
		routes = append(routes, route(fmt.Sprintf("10.%d.%d.0/24", 244+i/256, i%256), "quota"))
	}
	if refusal := f.do(ctx, f.updateTable(routes, "static_routes")); refusal != nil {
		return refusal, nil
	}
	// The quota is higher here, and the cloud's other tables share it.
	return nil, f.do(ctx, f.setRoute("quota"))
}

func (f *folder) listTableOperation(ctx context.Context) (outcome, error) {
	sent, err := f.setRoute("listed")(ctx)
	if err != nil {
		return checkFailed, err
	}
	listed, listErr := cloudapi.ListAll(ctx, func(ctx context.Context, token string) ([]*operationpb.Operation, string, error) {
		page, err := f.tables.ListOperations(ctx, &vpcpb.ListRouteTableOperationsRequest{RouteTableId: f.tableID, PageSize: cloudapi.PageSize, PageToken: token})
		return page.GetOperations(), page.GetNextPageToken(), err
	})
	writeErr := f.await(ctx, sent)
	return shownIf(withID(listed, sent.GetId()) != nil, cmp.Or(writeErr, listErr))
}

func (f *folder) repeatTableKey(ctx context.Context) (outcome, error) {
	return f.repeatKey(ctx, f.setRoute("keyed"))
}

func tableLabels(mask ...string) check {
	return func(f *folder, ctx context.Context) (outcome, error) {
		writeErr := f.do(ctx, f.updateTable(oneRoute("masked"), mask...))
		table, err := f.tables.Get(ctx, &vpcpb.GetRouteTableRequest{RouteTableId: f.tableID})
		return keptIf(len(table.GetLabels()) > 0, cmp.Or(writeErr, err))
	}
}
