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
	path, err := c.tool(ctx, "kube-controller-manager")
	if err != nil {
		return nil, err
	}
	identity, err := c.User("system:kube-controller-manager", "system:masters")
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
		return nil, fmt.Errorf("making a client for kube-controller-manager: %w", err)
	}
	own := append(c.servingArgs(address),
		"--kubeconfig="+kubeconfig,
		"--controllers="+strings.Join(controllers, ","),
		"--leader-elect=false",
		"--root-ca-file="+c.CAFile(),
		"--cluster-signing-cert-file="+c.CAFile(),
		"--cluster-signing-key-file="+c.path(caKeyFile),
		"--service-account-private-key-file="+c.path(servingKeyFile),
	)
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
