package inventory

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	computepb "github.com/yandex-cloud/go-genproto/yandex/cloud/compute/v1"
	endpointpb "github.com/yandex-cloud/go-genproto/yandex/cloud/endpoint"
	iampb "github.com/yandex-cloud/go-genproto/yandex/cloud/iam/v1"
	ycsdk "github.com/yandex-cloud/go-sdk/v2"
	"github.com/yandex-cloud/go-sdk/v2/credentials"
	"github.com/yandex-cloud/go-sdk/v2/pkg/endpoints"
	"github.com/yandex-cloud/go-sdk/v2/pkg/options"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// maxPageBytes fits 1,000 VMs with many labels and NICs, as gRPC's 4 MiB may not.
const maxPageBytes = 64 << 20

// services are the cloud's, found on first use so that its being down stops no start.
type services struct {
	mu      sync.Mutex
	sdk     *ycsdk.SDK
	compute computepb.InstanceServiceClient
	iam     iampb.IamTokenServiceClient
}

func (c *Client) connect(ctx context.Context) (computepb.InstanceServiceClient, iampb.IamTokenServiceClient, error) {
	s := &c.services
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.sdk != nil {
		return s.compute, s.iam, nil
	}
	resolver, err := c.resolver(ctx)
	if err != nil {
		return nil, nil, undiscovered(err)
	}
	// gRPC would wait up to two minutes between tries to reconnect.
	reconnect := backoff.DefaultConfig
	reconnect.BaseDelay, reconnect.MaxDelay = 200*time.Millisecond, 5*time.Second
	sdk, err := ycsdk.Build(ctx,
		// Each call gets its token from us; see tokens.
		options.WithCredentials(credentials.NoAuthentication()),
		options.WithEndpointsResolver(resolver),
		options.WithCustomDialOptions(
			grpc.WithConnectParams(grpc.ConnectParams{Backoff: reconnect, MinConnectTimeout: callTimeout}),
			grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxPageBytes)),
		),
	)
	if err != nil {
		return nil, nil, undiscovered(err)
	}
	compute, err := sdk.GetConnection(ctx, "yandex.cloud.compute.v1.InstanceService.List")
	var iam grpc.ClientConnInterface
	if err == nil {
		iam, err = sdk.GetConnection(ctx, ycsdk.IamTokenCreateEndpoint)
	}
	if err != nil {
		_ = sdk.Shutdown(ctx)
		return nil, nil, undiscovered(err)
	}
	s.sdk, s.compute, s.iam = sdk, computepb.NewInstanceServiceClient(compute), iampb.NewIamTokenServiceClient(iam)
	return s.compute, s.iam, nil
}

// resolver finds the two services. The SDK's own discovery never closes its
// connection, so each failed try would leave one redialling for ever.
func (c *Client) resolver(ctx context.Context) (endpoints.EndpointsResolver, error) {
	if c.options.Plaintext {
		return endpoints.NewSingleEndpointResolver(c.options.Endpoint, grpc.WithTransportCredentials(insecure.NewCredentials())), nil
	}
	discovery := endpoints.NewEndpointParams(cmp.Or(c.options.Endpoint, options.DefaultOptions().DiscoveryEndpoint)).Build()
	connection, err := grpc.NewClient(discovery.Addr, discovery.DialOptions...)
	if err != nil {
		return nil, err
	}
	defer func() { _ = connection.Close() }()
	listed, err := endpointpb.NewApiEndpointServiceClient(connection).List(ctx, &endpointpb.ListApiEndpointsRequest{})
	if err != nil {
		return nil, err
	}
	found := endpoints.PrefixToEndpoint{}
	for _, service := range listed.GetEndpoints() {
		if id := service.GetId(); id == "compute" || id == "iam" {
			found[protoreflect.FullName("yandex.cloud."+id)] = endpoints.NewEndpointParams(service.GetAddress())
		}
	}
	return endpoints.NewPrefixEndpointsResolver(found), nil
}

func undiscovered(err error) error {
	return &Error{
		Cause: fmt.Sprintf("finding the cloud's services: %.300s", err),
		Fix:   "Check --endpoint, the way to it, and that this machine has CA certificates.",
	}
}

// Close ends the client's connections.
func (c *Client) Close() {
	c.services.mu.Lock()
	defer c.services.mu.Unlock()
	if c.services.sdk != nil {
		_ = c.services.sdk.Shutdown(context.Background())
	}
}
