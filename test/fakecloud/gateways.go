package fakecloud

import (
	"context"
	"slices"

	vpcpb "github.com/yandex-cloud/go-genproto/yandex/cloud/vpc/v1"
)

// gatewayService has the gateways that some route leads to, each in the folder of that route's table.
type gatewayService struct {
	vpcpb.UnimplementedGatewayServiceServer
	cloud *Cloud
}

func (s gatewayService) Get(ctx context.Context, request *vpcpb.GetGatewayRequest) (*vpcpb.Gateway, error) {
	id := request.GetGatewayId()
	return answer(ctx, s.cloud, func() (*vpcpb.Gateway, error) {
		gateway := locked(s.cloud, func(n *network) *vpcpb.Gateway {
			for _, table := range n.tables {
				if slices.ContainsFunc(table.GetStaticRoutes(), func(route *vpcpb.StaticRoute) bool { return route.GetGatewayId() == id }) {
					return &vpcpb.Gateway{Id: id, FolderId: table.GetFolderId()}
				}
			}
			return nil
		})
		if gateway == nil {
			return nil, errNotFound
		}
		return gateway, s.cloud.iam.authorize(ctx, gateway.GetFolderId(), NetworkViewer)
	})
}
