package harness

import (
	"context"
	"net"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// APIServer is the present kube-apiserver process.
func (c *Cluster) APIServer() *Process { return c.apiServer }

// StopAPIServer kills the API server. etcd runs on.
func (c *Cluster) StopAPIServer() { c.apiServer.Kill() }

// RestartAPIServer kills the API server and waits for a new one.
func (c *Cluster) RestartAPIServer(ctx context.Context) error {
	c.StopAPIServer()
	return c.StartAPIServer(ctx)
}

// StartAPIServer waits until the API server is ready, starting it if it is not running.
func (c *Cluster) StartAPIServer(ctx context.Context) error {
	if c.apiServer == nil || !c.apiServer.Running() {
		path, err := c.tool(ctx, "kube-apiserver")
		if err != nil {
			return err
		}
		process, err := c.StartProcess(nil, path, c.apiServerArgs()...)
		if err != nil {
			return err
		}
		c.apiServer = process
	}
	return c.apiServer.await(ctx, func(ctx context.Context) error {
		if err := c.Client.Discovery().RESTClient().Get().AbsPath("/readyz").Do(ctx).Error(); err != nil {
			return err
		}
		// Readiness does not wait for the system namespaces.
		for _, name := range []string{metav1.NamespaceDefault, metav1.NamespaceSystem, corev1.NamespaceNodeLease} {
			if _, err := c.Client.CoreV1().Namespaces().Get(ctx, name, metav1.GetOptions{}); err != nil {
				return err
			}
		}
		return nil
	})
}

// servingArgs make a control plane program listen on a host and port.
func (c *Cluster) servingArgs(address string) []string {
	host, port, _ := net.SplitHostPort(address)
	return []string{
		"--bind-address=" + host,
		"--secure-port=" + port,
		"--tls-cert-file=" + c.path(servingCertFile),
		"--tls-private-key-file=" + c.path(servingKeyFile),
	}
}

func (c *Cluster) apiServerArgs() []string {
	args := append(c.servingArgs(strings.TrimPrefix(c.URL, "https://")),
		"--etcd-servers="+c.etcdURL,
		"--client-ca-file="+c.CAFile(),
		"--authorization-mode=Node,RBAC",
		"--enable-admission-plugins=NodeRestriction",
		"--allow-privileged",
		"--service-account-issuer=https://kubernetes.default.svc",
		"--service-account-key-file="+c.path(servingKeyFile),
		"--service-account-signing-key-file="+c.path(servingKeyFile),
		"--service-cluster-ip-range=10.96.0.0/24",
		// It refuses to advertise loopback, which may be all that the machine has.
		"--advertise-address=192.0.2.1",
		"--endpoint-reconciler-type=none",
	)
	if !c.options.NotReadyTaint {
		args = append(args, "--disable-admission-plugins=TaintNodesByCondition")
	}
	if c.options.AddressForGuests != "" {
		args = append(args,
			"--enable-bootstrap-token-auth",
			"--kubelet-client-certificate="+c.path(kubeletClientFile),
			"--kubelet-client-key="+c.path(kubeletClientFile),
			"--kubelet-certificate-authority="+c.CAFile(),
			"--kubelet-preferred-address-types=InternalIP",
		)
	}
	if c.options.Audit {
		args = append(args,
			"--audit-policy-file="+c.path(auditPolicyFile),
			"--audit-log-path="+c.path(auditLogFile),
			"--audit-log-maxsize=100000",
			// On by default in 1.30 alone, where it logs a watch as started, ended and started again.
			"--feature-gates=APIServingWithRoutine=false",
		)
	}
	return append(args, c.options.APIServerArgs...)
}
