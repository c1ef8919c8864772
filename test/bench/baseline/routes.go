package main

import (
	"cmp"
	"context"
	"slices"
	"sync"

	vpcpb "github.com/yandex-cloud/go-genproto/yandex/cloud/vpc/v1"
	"google.golang.org/protobuf/types/known/fieldmaskpb"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	cloudprovider "k8s.io/cloud-provider"
)

// routes puts all the changes that wait into one write. Deckhouse's CCM makes a write for each.
type routes struct {
	*cloud
	tableID string

	writing, queueing sync.Mutex
	next              *batch
}

// batch has the route for each prefix, or nil to remove it.
type batch struct {
	changes map[string]*vpcpb.StaticRoute
	err     error
}

func (r *routes) table(ctx context.Context) (*vpcpb.RouteTable, error) {
	return vpcpb.NewRouteTableServiceClient(r.connection).Get(r.signed(ctx), &vpcpb.GetRouteTableRequest{RouteTableId: r.tableID})
}

func (r *routes) ListRoutes(ctx context.Context, _ string) ([]*cloudprovider.Route, error) {
	table, err := r.table(ctx)
	var listed []*cloudprovider.Route
	for _, route := range table.GetStaticRoutes() {
		listed = append(listed, &cloudprovider.Route{TargetNode: types.NodeName(route.GetLabels()["node"]), DestinationCIDR: route.GetDestinationPrefix()})
	}
	return listed, err
}

func (r *routes) CreateRoute(ctx context.Context, _, _ string, wanted *cloudprovider.Route) error {
	route := &vpcpb.StaticRoute{Labels: map[string]string{"node": string(wanted.TargetNode)}}
	route.SetDestinationPrefix(wanted.DestinationCIDR)
	route.SetNextHopAddress(internalIP(wanted.TargetNodeAddresses))
	return r.change(ctx, wanted.DestinationCIDR, route)
}

func (r *routes) DeleteRoute(ctx context.Context, _ string, route *cloudprovider.Route) error {
	return r.change(ctx, route.DestinationCIDR, nil)
}

func internalIP(addresses []corev1.NodeAddress) string {
	for _, address := range addresses {
		if address.Type == corev1.NodeInternalIP {
			return address.Address
		}
	}
	return ""
}

func (r *routes) change(ctx context.Context, prefix string, route *vpcpb.StaticRoute) error {
	r.queueing.Lock()
	r.next = cmp.Or(r.next, &batch{changes: map[string]*vpcpb.StaticRoute{}})
	b := r.next
	b.changes[prefix] = route
	r.queueing.Unlock()

	r.writing.Lock()
	defer r.writing.Unlock()
	r.queueing.Lock()
	isWritten := r.next != b
	r.queueing.Unlock()
	if isWritten {
		return b.err
	}
	// The batch stays open during the read, which gathers the calls that upstream makes together.
	table, err := r.table(ctx)
	r.queueing.Lock()
	r.next = nil
	r.queueing.Unlock()
	b.err = err
	if err == nil {
		b.err = r.write(r.signed(ctx), table, b)
	}
	return b.err
}

func (r *routes) write(ctx context.Context, table *vpcpb.RouteTable, b *batch) error {
	all := slices.DeleteFunc(table.GetStaticRoutes(), func(route *vpcpb.StaticRoute) bool {
		_, isChanged := b.changes[route.GetDestinationPrefix()]
		return isChanged
	})
	for _, route := range b.changes {
		if route != nil {
			all = append(all, route)
		}
	}
	return r.await(ctx)(vpcpb.NewRouteTableServiceClient(r.connection).Update(ctx, &vpcpb.UpdateRouteTableRequest{
		RouteTableId: r.tableID, StaticRoutes: all, UpdateMask: &fieldmaskpb.FieldMask{Paths: []string{"static_routes"}},
	}))
}
