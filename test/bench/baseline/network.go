package main

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"time"

	operationpb "github.com/yandex-cloud/go-genproto/yandex/cloud/operation"
	grpcmetadata "google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"k8s.io/client-go/informers"
	"k8s.io/cloud-provider/config"
	"k8s.io/cloud-provider/controllers/route"
	"k8s.io/cloud-provider/controllers/service"
	"k8s.io/component-base/featuregate"

	// The route controller asks for feature gates that this registers.
	"k8s.io/component-base/metrics/prometheus/controllers"
	_ "k8s.io/controller-manager/pkg/features/register"
)

// runNetworkControllers prints one line, the settings, once the controllers run on a full cache.
func runNetworkControllers(ctx context.Context, kubeconfig string, c *cloud, settings config.CloudControllerManagerConfiguration, tableID string) error {
	period := settings.KubeCloudShared.RouteReconciliationPeriod.Duration
	workers := settings.ServiceController.ConcurrentServiceSyncs
	client, err := clients(kubeconfig, settings)
	if err != nil {
		return err
	}
	factory := informers.NewSharedInformerFactory(client("shared-informers"), settings.Generic.MinResyncPeriod.Duration)
	nodes := factory.Core().V1().Nodes()
	services, err := service.New(&balancers{cloud: c}, client("service"), factory.Core().V1().Services(), nodes, "bench", featuregate.NewFeatureGate())
	if err != nil {
		return fmt.Errorf("making the service controller: %w", err)
	}
	_, pods, _ := net.ParseCIDR("10.0.0.0/12")
	router, err := route.New(&routes{cloud: c, tableID: tableID}, client("route"), nodes, "bench", []*net.IPNet{pods})
	if err != nil {
		return fmt.Errorf("making the route controller: %w", err)
	}
	factory.Start(ctx.Done())
	factory.WaitForCacheSync(ctx.Done())

	metrics := controllers.NewControllerManagerMetrics("baseline")
	go services.Run(ctx, int(workers), metrics)
	go router.Run(ctx, period, metrics)
	fmt.Printf("%d workers, %g QPS, routes every %s\n", workers, settings.Generic.ClientConnection.QPS, period)
	<-ctx.Done()
	return nil
}

func (c *cloud) signed(ctx context.Context) context.Context {
	return grpcmetadata.AppendToOutgoingContext(ctx, "authorization", "Bearer "+c.token)
}

// await returns a function that takes a write's results, and looks at its operation about as often as yc-node does.
func (c *cloud) await(ctx context.Context) func(*operationpb.Operation, error) error {
	return func(operation *operationpb.Operation, err error) error {
		for err == nil && !operation.GetDone() {
			time.Sleep(50 * time.Millisecond)
			operation, err = operationpb.NewOperationServiceClient(c.connection).Get(ctx, &operationpb.GetOperationRequest{OperationId: operation.GetId()})
		}
		return cmp.Or(err, status.FromProto(operation.GetError()).Err())
	}
}
