package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"path/filepath"
	"reflect"
	"sync/atomic"
	"time"

	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/yc-node/yc-node/internal/filewatch"
)

// Target says which API server to talk to, and as whom.
type Target struct {
	// Kubeconfig is a path, or a list of them as in KUBECONFIG. Empty means the
	// pod's service account.
	Kubeconfig string
	// Context, where set, is used in place of the kubeconfig's current one.
	Context string
	// APIServer, where set, overrides the address.
	APIServer string
	// LocalAPIServer, if set, is a host:port that is dialed in place of the server while it listens.
	LocalAPIServer string
	UserAgent      string
	// Transport, if set, carries every request in place of the network.
	Transport http.RoundTripper
}

// route is one way to the API server: an address with its credentials.
type route struct {
	// kubeconfig is nil for the pod's service account.
	kubeconfig *clientcmdapi.Config
	tls        rest.TLSClientConfig
	server     *url.URL
	transport  http.RoundTripper
	// replaced is closed when another route takes over.
	replaced chan struct{}
}

func (t Target) route() (*route, error) {
	config, kubeconfig, err := t.load()
	if err != nil {
		return nil, fmt.Errorf("--kubeconfig: %w", err)
	}
	config.UserAgent = t.UserAgent
	if t.APIServer != "" {
		config.Host = t.APIServer
	}
	server, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return nil, fmt.Errorf("--api-server or --kubeconfig: %w", err)
	}
	if t.LocalAPIServer != "" {
		config.Dial = dialLocalFirst(t.LocalAPIServer, server)
	}
	config.Transport = t.Transport
	transport, err := transportFor(config)
	if err != nil {
		return nil, fmt.Errorf("--kubeconfig: %w", err)
	}
	return &route{kubeconfig: kubeconfig, tls: config.TLSClientConfig, server: server, transport: transport, replaced: make(chan struct{})}, nil
}

// dialLocalFirst is for control-plane VMs, which cannot reach a Yandex load balancer
// that they are targets of. The certificate is still checked against the server's name.
func dialLocalFirst(local string, server *url.URL) func(ctx context.Context, network, address string) (net.Conn, error) {
	dialer := &net.Dialer{Timeout: 30 * time.Second, KeepAlive: 30 * time.Second}
	serverAddress := net.JoinHostPort(server.Hostname(), cmp.Or(server.Port(), "443"))
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		// Any other address is a proxy's. On a worker, the local one refuses at once.
		if address == serverAddress {
			if connection, err := dialer.DialContext(ctx, network, local); err == nil {
				return connection, nil
			}
		}
		return dialer.DialContext(ctx, network, address)
	}
}

// connection sends each request by the route that is in force, so that every
// client built on it follows a replaced kubeconfig.
type connection struct {
	target Target
	route  atomic.Pointer[route]
}

func (c *connection) RoundTrip(request *http.Request) (*http.Response, error) {
	route := c.route.Load()
	request = request.Clone(request.Context())
	request.URL.Scheme, request.URL.Host, request.Host = route.server.Scheme, route.server.Host, ""
	reply, err := route.transport.RoundTrip(request)
	if errors.Is(err, context.DeadlineExceeded) {
		err = lateError{}
	}
	if err != nil && c.target.usesServiceIP() && !errors.Is(err, context.Canceled) {
		err = fmt.Errorf("%w; %s", err, serviceIPAdvice)
	}
	return reply, err
}

// lateError is context.DeadlineExceeded in ordinary words.
type lateError struct{}

func (lateError) Error() string { return "no reply in time" }
func (lateError) Timeout() bool { return true }
func (lateError) Unwrap() error { return context.DeadlineExceeded }

const serviceIPAdvice = "this is the Service IP, which needs kube-proxy and so may not work on a new node: " +
	"give the API server's own address in --api-server (the chart value apiServer)"

func (t Target) usesServiceIP() bool { return t.Kubeconfig == "" && t.APIServer == "" }

// FollowKubeconfig puts a replaced kubeconfig to use, until ctx ends. Tokens and
// certificates in files of their own are reloaded by client-go.
func (c *Client) FollowKubeconfig(ctx context.Context, log *slog.Logger) {
	target := c.connection.target
	if target.Kubeconfig == "" {
		return
	}
	var lastFault string
	filewatch.Follow(ctx, log, filepath.SplitList(target.Kubeconfig), func() {
		next, err := target.route()
		if err != nil {
			if lastFault != err.Error() {
				log.Warn("the kubeconfig cannot be used; the last good one stays in use", "error", err)
			}
			lastFault = err.Error()
			return
		}
		lastFault = ""
		old := c.connection.route.Load()
		if reflect.DeepEqual(old.kubeconfig, next.kubeconfig) {
			return
		}
		c.connection.route.Store(next)
		close(old.replaced)
		utilnet.CloseIdleConnectionsFor(old.transport)
		log.Info("reloaded the kubeconfig")
	})
}
