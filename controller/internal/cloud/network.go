package cloud

import (
	"cmp"
	"context"
	"maps"
	"net/netip"
	"slices"

	operationpb "github.com/yandex-cloud/go-genproto/yandex/cloud/operation"
	vpcpb "github.com/yandex-cloud/go-genproto/yandex/cloud/vpc/v1"
	"google.golang.org/protobuf/proto"

	"github.com/yc-node/yc-node/internal/reason"
	"github.com/yc-node/yc-node/pkg/cloudapi"
)

// The roles that the calls to the network need.
const (
	RoleNetworkViewer = "vpc.viewer"
	RoleRoutes        = "vpc.privateAdmin"
)

// RouteTable is a table of static routes.
type RouteTable struct {
	ID, NetworkID string
	Routes        []Route
}

// Route is a static route.
type Route struct {
	// Prefix is not valid where the destination is of a kind that we do not know.
	Prefix netip.Prefix
	// NextHop is an address, or else the ID of a gateway.
	NextHop string
	Labels  map[string]string

	// read is the cloud's own message, which is written back in place of the fields above.
	read *vpcpb.StaticRoute
}

// Equal reports whether two routes say the same.
func (r Route) Equal(other Route) bool {
	return r.Prefix == other.Prefix && r.NextHop == other.NextHop && maps.Equal(r.Labels, other.Labels)
}

// IsToGateway reports whether the next hop is a gateway's ID.
func (r Route) IsToGateway() bool { return r.read.GetGatewayId() != "" }

func (r Route) message() *vpcpb.StaticRoute {
	if r.read != nil {
		return r.read
	}
	return &vpcpb.StaticRoute{
		Destination: &vpcpb.StaticRoute_DestinationPrefix{DestinationPrefix: r.Prefix.String()},
		NextHop:     &vpcpb.StaticRoute_NextHopAddress{NextHopAddress: r.NextHop},
		Labels:      r.Labels,
	}
}

// RouteTable reads a table.
func (c *Cloud) RouteTable(ctx context.Context, id string) (RouteTable, error) {
	read, err := vpcpb.NewRouteTableServiceClient(c.conn).Get(ctx, &vpcpb.GetRouteTableRequest{RouteTableId: id})
	if err != nil {
		return RouteTable{}, failureOf(err, RoleRoutes)
	}
	table := RouteTable{ID: id, NetworkID: read.GetNetworkId()}
	for _, route := range read.GetStaticRoutes() {
		prefix, _ := netip.ParsePrefix(route.GetDestinationPrefix()) // One that does not parse is not ours.
		table.Routes = append(table.Routes, Route{prefix, cmp.Or(route.GetNextHopAddress(), route.GetGatewayId()), route.GetLabels(), route})
	}
	return table, nil
}

// TableResource names a route table as what a write is on.
func TableResource(id string) reason.Object { return reason.Object{Kind: "RouteTable", Name: id} }

// SetRoutes replaces a table's routes, unless they have changed since it was read.
type SetRoutes struct {
	Table  RouteTable
	Routes []Route
}

// On implements Request.
func (r SetRoutes) On() reason.Object { return TableResource(r.Table.ID) }

// Role implements Request.
func (r SetRoutes) Role() string {
	// A gateway's route is sent again with the others.
	if slices.ContainsFunc(r.Routes, Route.IsToGateway) {
		return RoleRoutes + ", with vpc.gateways.user for the table's NAT gateway,"
	}
	return RoleRoutes
}

// Send implements Request.
func (r SetRoutes) Send(ctx context.Context, c *Cloud) (Operation, error) {
	table := r.Table
	service := vpcpb.NewRouteTableServiceClient(c.conn)
	err := checkIdle(ctx, RoleRoutes, func(ctx context.Context, token string) (operationsPage, error) {
		return service.ListOperations(ctx, &vpcpb.ListRouteTableOperationsRequest{RouteTableId: table.ID, PageSize: cloudapi.PageSize, PageToken: token})
	})
	if err != nil {
		return Operation{}, err
	}
	current, err := c.RouteTable(ctx, table.ID)
	if err != nil {
		return Operation{}, err
	}
	if !slices.EqualFunc(current.Routes, table.Routes, func(a, b Route) bool { return proto.Equal(a.read, b.read) }) {
		return Operation{}, ErrInUse
	}
	request := &vpcpb.UpdateRouteTableRequest{RouteTableId: table.ID, UpdateMask: mask("static_routes")}
	for _, route := range r.Routes {
		request.StaticRoutes = append(request.StaticRoutes, route.message())
	}
	return c.write(ctx, newKey(), r.Role(), func(ctx context.Context) (*operationpb.Operation, error) { return service.Update(ctx, request) })
}

// Subnet is what the controllers need of one. RouteTableID may be empty.
type Subnet struct{ NetworkID, Zone, RouteTableID string }

// Subnet reads a subnet.
func (c *Cloud) Subnet(ctx context.Context, id string) (Subnet, error) {
	read, err := vpcpb.NewSubnetServiceClient(c.conn).Get(ctx, &vpcpb.GetSubnetRequest{SubnetId: id})
	if err != nil {
		return Subnet{}, failureOf(err, RoleNetworkViewer)
	}
	return Subnet{NetworkID: read.GetNetworkId(), Zone: read.GetZoneId(), RouteTableID: read.GetRouteTableId()}, nil
}

// IsReserved reports whether a public address outlives what uses it.
func (c *Cloud) IsReserved(ctx context.Context, address string) (bool, error) {
	found, err := vpcpb.NewAddressServiceClient(c.conn).GetByValue(ctx, &vpcpb.GetAddressByValueRequest{
		Address: &vpcpb.GetAddressByValueRequest_ExternalIpv4Address{ExternalIpv4Address: address},
	})
	if err != nil {
		return false, failureOf(err, RoleNetworkViewer)
	}
	return found.GetReserved(), nil
}
