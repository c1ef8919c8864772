package harness

import (
	"context"
	"fmt"
	"net/http"
	"strings"

	"k8s.io/client-go/rest"
)

// StartControllerManager runs the named controllers of the real
// kube-controller-manager, such as "csrsigning" or "nodelifecycle".
func (c *Cluster) StartControllerManager(ctx context.Context, controllers []string, args ...string) (*Process, error) {
	own := []string{
		"--controllers=" + strings.Join(controllers, ","),
		"--root-ca-file=" + c.CAFile(),
		"--cluster-signing-cert-file=" + c.CAFile(),
		"--cluster-signing-key-file=" + c.path(caKeyFile),
		"--service-account-private-key-file=" + c.path(servingKeyFile),
	}
	return c.startComponent(ctx, "kube-controller-manager", append(own, args...))
}

// StartScheduler runs the real kube-scheduler.
func (c *Cluster) StartScheduler(ctx context.Context) (*Process, error) {
	return c.startComponent(ctx, "kube-scheduler", nil)
}

func (c *Cluster) startComponent(ctx context.Context, name string, args []string) (*Process, error) {
	path, err := c.tool(ctx, name)
	if err != nil {
		return nil, err
	}
	identity, err := c.User("system:"+name, "system:masters")
	if err != nil {
		return nil, err
	}
	kubeconfig, err := c.Kubeconfig(identity)
	if err != nil {
		return nil, err
	}
	address, err := c.FreeAddress()
	if err != nil {
		return nil, err
	}
	client, err := rest.HTTPClientFor(c.Config(Identity{}))
	if err != nil {
		return nil, fmt.Errorf("making a client for %s: %w", name, err)
	}
	own := append(c.servingArgs(address), "--kubeconfig="+kubeconfig, "--leader-elect=false")
	process, err := c.StartProcess(nil, path, append(own, args...)...)
	if err != nil {
		return nil, err
	}
	if err := process.await(ctx, func(ctx context.Context) error {
		_, err := fetch(ctx, client, http.MethodGet, "https://"+address+"/healthz", nil)
		return err
	}); err != nil {
		process.Kill()
		return nil, err
	}
	return process, nil
}
