package fakecloud

import (
	"cmp"
	"context"
	"net/netip"
	"regexp"
	"slices"

	operationpb "github.com/yandex-cloud/go-genproto/yandex/cloud/operation"
	vpcpb "github.com/yandex-cloud/go-genproto/yandex/cloud/vpc/v1"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
)

// GatewayUser is the role that sending a route to a NAT gateway needs.
const GatewayUser = "vpc.gateways.user"

// routeLabelKeyPattern is as strict as it can be, given the key that Deckhouse's CCM writes.
var routeLabelKeyPattern = regexp.MustCompile(`^[a-z][-_./0-9a-z]{0,62}$`)

// Route returns a static route to an address. Its labels are keys and values in turn.
func Route(prefix, nextHop string, keysAndValues ...string) *vpcpb.StaticRoute {
	route := &vpcpb.StaticRoute{Labels: map[string]string{}}
	route.SetDestinationPrefix(prefix)
	route.SetNextHopAddress(nextHop)
	for pair := range slices.Chunk(keysAndValues, 2) {
		route.Labels[pair[0]] = pair[1]
	}
	return route
}

// SetRoutes adds a table to DefaultNetwork, or replaces its routes, as Terraform would. The first table becomes that of its subnets.
func (c *Cloud) SetRoutes(tableID string, routes ...*vpcpb.StaticRoute) {
	c.edit(func(n *network) {
		for id, subnet := range n.subnets {
			if len(n.tables) == 0 && subnet.GetNetworkId() == DefaultNetwork {
				n.setSubnetTable(id, tableID)
			}
		}
		n.tables[tableID] = &vpcpb.RouteTable{Id: tableID, Name: tableID, FolderId: DefaultFolder, NetworkId: DefaultNetwork, StaticRoutes: routes}
	})
}

// SetSubnetTable gives a subnet another route table, or none.
func (c *Cloud) SetSubnetTable(subnetID, tableID string) {
	c.edit(func(n *network) { n.setSubnetTable(subnetID, tableID) })
}

func (n *network) setSubnetTable(subnetID, tableID string) {
	subnet := proto.CloneOf(n.subnets[subnetID])
	subnet.RouteTableId = tableID
	n.subnets[subnetID] = subnet
}

// Routes returns a table's routes, which must not be changed.
func (c *Cloud) Routes(tableID string) []*vpcpb.StaticRoute {
	return locked(c, func(n *network) []*vpcpb.StaticRoute { return slices.Clip(n.tables[tableID].GetStaticRoutes()) })
}

// SubnetRoutes returns the routes of the table that a subnet uses.
func (c *Cloud) SubnetRoutes(subnetID string) []*vpcpb.StaticRoute {
	return c.Routes(locked(c, func(n *network) string { return n.subnets[subnetID].GetRouteTableId() }))
}

func (n *network) checkTable(table *vpcpb.RouteTable) error {
	seen := map[string]bool{}
	for _, route := range table.GetStaticRoutes() {
		prefix, err := netip.ParsePrefix(route.GetDestinationPrefix())
		if err != nil || !prefix.Addr().Is4() || prefix != prefix.Masked() || seen[prefix.String()] || route.GetNextHop() == nil {
			return invalid("Invalid or duplicate route to %q", route.GetDestinationPrefix())
		}
		seen[prefix.String()] = true
		if err := checkLabels(route.GetLabels(), routeLabelKeyPattern); err != nil {
			return err
		}
	}
	total := len(seen)
	for id, other := range n.tables {
		if id != table.GetId() {
			total += len(other.GetStaticRoutes())
		}
	}
	if total > n.limits.Routes {
		return status.Error(codes.ResourceExhausted, "Quota limit vpc.staticRoutes.count exceeded")
	}
	return nil
}

type routeTableService struct {
	vpcpb.UnimplementedRouteTableServiceServer
	cloud *Cloud
}

func (s routeTableService) find(ctx context.Context, id string, roles ...string) (*vpcpb.RouteTable, error) {
	return find(ctx, s.cloud, s.cloud.network.tables, id, roles...)
}

func (s routeTableService) Get(ctx context.Context, request *vpcpb.GetRouteTableRequest) (*vpcpb.RouteTable, error) {
	return answer(ctx, s.cloud, func() (*vpcpb.RouteTable, error) { return s.find(ctx, request.GetRouteTableId(), networkReaders...) })
}

func (s routeTableService) ListOperations(ctx context.Context, request *vpcpb.ListRouteTableOperationsRequest) (*vpcpb.ListRouteTableOperationsResponse, error) {
	return answer(ctx, s.cloud, func() (*vpcpb.ListRouteTableOperationsResponse, error) {
		_, err := s.find(ctx, request.GetRouteTableId(), networkReaders...)
		listed, next := page(s.cloud, s.cloud.operations.of(request.GetRouteTableId()), request.GetPageSize(), request.GetPageToken())
		return &vpcpb.ListRouteTableOperationsResponse{Operations: listed, NextPageToken: next}, err
	})
}

func (s routeTableService) Create(ctx context.Context, request *vpcpb.CreateRouteTableRequest) (*operationpb.Operation, error) {
	if err := s.cloud.iam.authorize(ctx, request.GetFolderId(), NetworkAdmin); err != nil {
		return nil, err
	}
	table := &vpcpb.RouteTable{
		Id: s.cloud.newID("enp"), FolderId: request.GetFolderId(), Name: request.GetName(), Labels: request.GetLabels(),
		NetworkId: request.GetNetworkId(), StaticRoutes: request.GetStaticRoutes(),
	}
	return create(ctx, s.cloud, "table", s.cloud.network.tables, table, &vpcpb.CreateRouteTableMetadata{RouteTableId: table.GetId()},
		func(n *network) (*vpcpb.RouteTable, error) { return table, n.checkTable(table) })
}

func (s routeTableService) Update(ctx context.Context, request *vpcpb.UpdateRouteTableRequest) (*operationpb.Operation, error) {
	return answer(ctx, s.cloud, func() (*operationpb.Operation, error) {
		found, err := s.find(ctx, request.GetRouteTableId(), NetworkAdmin)
		if err != nil {
			return nil, err
		}
		if slices.ContainsFunc(request.GetStaticRoutes(), func(route *vpcpb.StaticRoute) bool { return route.GetGatewayId() != "" }) {
			if err := s.cloud.iam.authorize(ctx, found.GetFolderId(), GatewayUser); err != nil {
				return nil, err
			}
		}
		description := describeUpdate("table", found.GetName(), request.GetUpdateMask())
		return update(ctx, s.cloud, description, s.cloud.network.tables, found, func(n *network, table *vpcpb.RouteTable) error {
			err := applyMask(request.GetUpdateMask(), map[string]func(){
				"name":          func() { table.Name = request.GetName() },
				"description":   func() { table.Description = request.GetDescription() },
				"labels":        func() { table.Labels = request.GetLabels() },
				"static_routes": func() { table.StaticRoutes = request.GetStaticRoutes() },
			})
			return cmp.Or(err, n.checkTable(table))
		})
	})
}

func (s routeTableService) Delete(ctx context.Context, request *vpcpb.DeleteRouteTableRequest) (*operationpb.Operation, error) {
	found, err := s.find(ctx, request.GetRouteTableId(), NetworkAdmin)
	if err != nil {
		return nil, err
	}
	return remove(ctx, s.cloud, "table", s.cloud.network.tables, found, func(*network) string { return "" })
}
