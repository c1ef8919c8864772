package inventory

import (
	"context"
	"fmt"
	"sync"
	"time"

	computepb "github.com/yandex-cloud/go-genproto/yandex/cloud/compute/v1"
	iampb "github.com/yandex-cloud/go-genproto/yandex/cloud/iam/v1"
	ycsdk "github.com/yandex-cloud/go-sdk/v2"
	"github.com/yandex-cloud/go-sdk/v2/credentials"
	"github.com/yandex-cloud/go-sdk/v2/pkg/endpoints"
	"github.com/yandex-cloud/go-sdk/v2/pkg/options"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials/insecure"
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
	// gRPC would wait up to two minutes between tries to reconnect.
	reconnect := backoff.DefaultConfig
	reconnect.BaseDelay, reconnect.MaxDelay = 200*time.Millisecond, 5*time.Second
	settings := []options.Option{
		// Each call gets its token from us; see tokens.
		options.WithCredentials(credentials.NoAuthentication()),
		options.WithCustomDialOptions(
			grpc.WithConnectParams(grpc.ConnectParams{Backoff: reconnect, MinConnectTimeout: callTimeout}),
			grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxPageBytes)),
		),
	}
	if c.options.Plaintext {
		plaintext := grpc.WithTransportCredentials(insecure.NewCredentials())
		settings = append(settings, options.WithEndpointsResolver(endpoints.NewSingleEndpointResolver(c.options.Endpoint, plaintext)))
	} else if c.options.Endpoint != "" {
		settings = append(settings, options.WithDiscoveryEndpoint(c.options.Endpoint))
	}
	sdk, err := ycsdk.Build(ctx, settings...)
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
