package cloudapi

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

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
	mu  sync.Mutex
	sdk *ycsdk.SDK
}

func (c *Conn) iam(ctx context.Context) (iampb.IamTokenServiceClient, error) {
	connection, err := c.connect(ctx, string(ycsdk.IamTokenCreateEndpoint))
	return iampb.NewIamTokenServiceClient(connection), err
}

// connect returns the connection to the service that has a method.
func (c *Conn) connect(ctx context.Context, method string) (grpc.ClientConnInterface, error) {
	s := &c.services
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.sdk == nil {
		sdk, err := c.buildSDK(ctx)
		if err != nil {
			return nil, undiscovered(err)
		}
		s.sdk = sdk
	}
	connection, err := s.sdk.GetConnection(ctx, protoreflect.FullName(method))
	if err != nil {
		// The list of services lacked this one, so the next call asks for it again.
		_ = s.sdk.Shutdown(ctx)
		s.sdk = nil
		return nil, undiscovered(err)
	}
	return connection, nil
}

func (c *Conn) buildSDK(ctx context.Context) (*ycsdk.SDK, error) {
	resolver, err := c.resolver(ctx)
	if err != nil {
		return nil, err
	}
	// gRPC would wait up to two minutes between tries to reconnect.
	reconnect := backoff.DefaultConfig
	reconnect.BaseDelay = 200 * time.Millisecond
	reconnect.MaxDelay = 5 * time.Second
	return ycsdk.Build(ctx,
		// Each call gets its token from us; see tokens.
		options.WithCredentials(credentials.NoAuthentication()),
		options.WithEndpointsResolver(resolver),
		options.WithCustomDialOptions(
			grpc.WithConnectParams(grpc.ConnectParams{Backoff: reconnect, MinConnectTimeout: callTimeout}),
			grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxPageBytes)),
		),
	)
}

// resolver finds the services. The SDK's own discovery never closes its
// connection, so each failed try would leave one redialling for ever.
func (c *Conn) resolver(ctx context.Context) (endpoints.EndpointsResolver, error) {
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
		// The service load-balancer, for one, has the package yandex.cloud.loadbalancer.
		name := "yandex.cloud." + strings.ReplaceAll(service.GetId(), "-", "")
		found[protoreflect.FullName(name)] = endpoints.NewEndpointParams(service.GetAddress())
	}
	return endpoints.NewPrefixEndpointsResolver(found), nil
}

func undiscovered(err error) error {
	return &Error{
		Cause: fmt.Sprintf("finding the cloud's services: %.300s", describe(err)),
		Fix:   "Check --endpoint, and that this machine can reach it and has CA certificates.",
	}
}

// Close ends the connections.
func (c *Conn) Close() {
	c.services.mu.Lock()
	defer c.services.mu.Unlock()
	if c.services.sdk != nil {
		_ = c.services.sdk.Shutdown(context.Background())
	}
}
