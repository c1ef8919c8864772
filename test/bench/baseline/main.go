// Command baseline runs the cloud-node and cloud-node-lifecycle controllers of
// k8s.io/cloud-provider, or its service and route controllers, against the fake cloud.
//
// It leaves out the rest of a cloud controller manager (leader election, the
// HTTPS server, other controllers), which can only flatter it.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"
)

func main() {
	kubeconfig := flag.String("kubeconfig", "", "the path of a kubeconfig")
	endpoint := flag.String("endpoint", "", "the fake cloud's host and port")
	folder := flag.String("folder-id", "", "the folder that holds the VMs")
	tableID := flag.String("route-table-id", "", "run the service and route controllers, and not those for Nodes, with this table")
	tuned := flag.Bool("tuned", false, "use more workers, a higher rate limit and shorter periods than upstream's defaults")
	flag.Parse()

	if err := run(*kubeconfig, *endpoint, *folder, os.Getenv("IAM_TOKEN"), *tableID, *tuned); err != nil {
		fmt.Fprintln(os.Stderr, "baseline:", err)
		os.Exit(1)
	}
}

func run(kubeconfig, endpoint, folder, token, tableID string, tuned bool) error {
	if kubeconfig == "" || endpoint == "" || folder == "" || token == "" {
		return fmt.Errorf("give -kubeconfig, -endpoint, -folder-id and IAM_TOKEN, or let %q run this", "make bench")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	cloud, err := connect(endpoint, folder, token)
	if err != nil {
		return err
	}
	settings, err := defaults()
	if err != nil {
		return err
	}
	if tuned {
		tune(&settings)
	}
	if tableID != "" {
		return runNetworkControllers(ctx, kubeconfig, cloud, settings, tableID)
	}
	return runControllers(ctx, kubeconfig, cloud, settings)
}
