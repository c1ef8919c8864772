package main

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	cloudprovider "k8s.io/cloud-provider"
	"k8s.io/cloud-provider/config"
	"k8s.io/cloud-provider/config/install"
	"k8s.io/cloud-provider/config/v1alpha1"
	"k8s.io/cloud-provider/controllers/node"
	"k8s.io/cloud-provider/controllers/nodelifecycle"
	"k8s.io/component-base/metrics/prometheus/controllers"
)

// defaults come from the scheme that upstream's flags take theirs from. Its
// options package would link in an API server, and add that to the memory figure.
func defaults() (config.CloudControllerManagerConfiguration, error) {
	var (
		versioned v1alpha1.CloudControllerManagerConfiguration
		settings  config.CloudControllerManagerConfiguration
	)
	install.Scheme.Default(&versioned)
	if err := install.Scheme.Convert(&versioned, &settings, nil); err != nil {
		return settings, fmt.Errorf("reading upstream's defaults: %w", err)
	}
	// The one default that upstream sets in its options.
	workers := &settings.NodeController
	workers.ConcurrentNodeStatusUpdates = cmp.Or(workers.ConcurrentNodeStatusUpdates, workers.ConcurrentNodeSyncs)
	return settings, nil
}

// tune sets what an operator who wanted speed would, all of it through upstream's own flags.
func tune(settings *config.CloudControllerManagerConfiguration) {
	const workers = 20
	settings.Generic.ClientConnection.QPS = 1000
	settings.Generic.ClientConnection.Burst = 1000
	settings.NodeController.ConcurrentNodeSyncs = workers
	settings.NodeController.ConcurrentNodeStatusUpdates = workers
	settings.NodeLifecycleController.ConcurrentNodeLifecycleSyncs = workers
	settings.ServiceController.ConcurrentServiceSyncs = workers
	settings.NodeStatusUpdateFrequency.Duration = 10 * time.Second
	settings.KubeCloudShared.RouteReconciliationPeriod.Duration = time.Second
}

// runControllers prints one line, the settings, once the controllers run on a full cache.
func runControllers(ctx context.Context, kubeconfig string, cloud cloudprovider.Interface, settings config.CloudControllerManagerConfiguration) error {
	client, err := clients(kubeconfig, settings)
	if err != nil {
		return err
	}
	factory := informers.NewSharedInformerFactory(client("shared-informers"), settings.Generic.MinResyncPeriod.Duration)
	nodes, workers, monitor := factory.Core().V1().Nodes(), settings.NodeController, settings.NodeLifecycleController
	initializer, err := node.NewCloudNodeController(nodes, client("cloud-node"), cloud,
		settings.NodeStatusUpdateFrequency.Duration, workers.ConcurrentNodeSyncs, workers.ConcurrentNodeStatusUpdates)
	if err != nil {
		return fmt.Errorf("making the cloud-node controller: %w", err)
	}
	lifecycle, err := nodelifecycle.NewCloudNodeLifecycleController(nodes, client("cloud-node-lifecycle"), cloud,
		monitor.NodeMonitorPeriod.Duration, int(monitor.ConcurrentNodeLifecycleSyncs))
	if err != nil {
		return fmt.Errorf("making the cloud-node-lifecycle controller: %w", err)
	}
	factory.Start(ctx.Done())
	factory.WaitForCacheSync(ctx.Done())

	metrics := controllers.NewControllerManagerMetrics("baseline")
	go initializer.RunWithContext(ctx, metrics)
	go lifecycle.Run(ctx, metrics)
	connection := settings.Generic.ClientConnection
	fmt.Printf("workers: %d node, %d status, %d lifecycle; a client for each controller at %g QPS, burst %d, %s; monitor period %s; status updates every %s\n",
		workers.ConcurrentNodeSyncs, workers.ConcurrentNodeStatusUpdates, monitor.ConcurrentNodeLifecycleSyncs,
		connection.QPS, connection.Burst, connection.ContentType, monitor.NodeMonitorPeriod.Duration, settings.NodeStatusUpdateFrequency.Duration)
	<-ctx.Done()
	return nil
}

// clients returns a maker of clients, each with a rate limit of its own.
func clients(kubeconfig string, settings config.CloudControllerManagerConfiguration) (func(name string) kubernetes.Interface, error) {
	access, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	if err != nil {
		return nil, fmt.Errorf("reading the kubeconfig: %w", err)
	}
	connection := settings.Generic.ClientConnection
	access.DisableCompression = true
	access.AcceptContentTypes, access.ContentType = connection.AcceptContentTypes, connection.ContentType
	access.QPS, access.Burst = connection.QPS, int(connection.Burst)
	return func(name string) kubernetes.Interface {
		return kubernetes.NewForConfigOrDie(rest.AddUserAgent(rest.CopyConfig(access), name))
	}, nil
}
