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
	var network networkOptions
	flag.StringVar(&network.tableID, "route-table-id", "", "run the service and route controllers, and not those for Nodes, with this table")
	flag.BoolVar(&network.tuned, "tuned", false, "give those two 20 workers, 1,000 requests a second, and a period of 1 s")
	flag.Parse()

	if err := run(*kubeconfig, *endpoint, *folder, os.Getenv("IAM_TOKEN"), network); err != nil {
		fmt.Fprintln(os.Stderr, "baseline:", err)
		os.Exit(1)
	}
}

func run(kubeconfig, endpoint, folder, token string, network networkOptions) error {
	if kubeconfig == "" || endpoint == "" || folder == "" || token == "" {
		return fmt.Errorf("give -kubeconfig, -endpoint, -folder-id and IAM_TOKEN, or let %q run this", "make bench")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	cloud, err := connect(endpoint, folder, token)
	if err != nil {
		return err
	}
	if network.tableID != "" {
		return runNetworkControllers(ctx, kubeconfig, cloud, network)
	}
	return runControllers(ctx, kubeconfig, cloud)
}
