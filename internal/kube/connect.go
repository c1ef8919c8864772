package kube

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"path/filepath"
	"reflect"
	"sync/atomic"

	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/yc-node/yc-node/internal/filewatch"
	"github.com/yc-node/yc-node/internal/textfile"
)

// Target says which API server to talk to, and as whom.
type Target struct {
	// Kubeconfig is a path, or a list of them as in KUBECONFIG. Empty means the
	// pod's service account.
	Kubeconfig string
	// APIServer, where set, overrides the address.
	APIServer string
	UserAgent string
}

// route is one way to the API server: an address with its credentials.
type route struct {
	config    *rest.Config
	server    *url.URL
	transport http.RoundTripper
	// replaced is closed when another route takes over.
	replaced chan struct{}
}

func (t Target) config() (*rest.Config, error) {
	if t.Kubeconfig == "" {
		config, err := rest.InClusterConfig()
		if errors.Is(err, rest.ErrNotInCluster) {
			return nil, errors.New("not given, and this is no pod; pass the flag or set KUBECONFIG")
		}
		return config, err
	}
	rules := clientcmd.ClientConfigLoadingRules{Precedence: filepath.SplitList(t.Kubeconfig)}
	if len(rules.Precedence) == 1 {
		// Load passes over a missing file, as befits a list.
		if _, err := textfile.Read(t.Kubeconfig); err != nil {
			return nil, err
		}
	}
	file, err := rules.Load()
	if err != nil {
		// A YAML error can quote the file, and so a token.
		return nil, fmt.Errorf("%s is not a valid kubeconfig; `kubectl config view --kubeconfig FILE` shows the fault", t.Kubeconfig)
	}
	config, err := clientcmd.NewDefaultClientConfig(*file, &clientcmd.ConfigOverrides{}).ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, fmt.Errorf("%s names no cluster; check its current-context", t.Kubeconfig)
	}
	return config, err
}

func (t Target) route() (*route, error) {
	config, err := t.config()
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
	transport, err := rest.TransportFor(config)
	if err != nil {
		return nil, fmt.Errorf("--kubeconfig: %w", err)
	}
	return &route{config: config, server: server, transport: transport, replaced: make(chan struct{})}, nil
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
	return route.transport.RoundTrip(request)
}

// FollowKubeconfig puts a replaced kubeconfig to use, until ctx ends. Tokens and
// certificates in files of their own are reloaded by client-go.
func (c *Client) FollowKubeconfig(ctx context.Context, log *slog.Logger) error {
	target := c.connection.target
	if target.Kubeconfig == "" {
		return nil
	}
	var lastFault string
	return filewatch.Follow(ctx, filepath.SplitList(target.Kubeconfig), func() {
		next, err := target.route()
		if err != nil {
			if lastFault != err.Error() {
				log.Warn("the kubeconfig cannot be used; the last good one stays in force", "error", err)
			}
			lastFault = err.Error()
			return
		}
		lastFault = ""
		if old := c.connection.route.Load(); !sameAccess(old.config, next.config) {
			c.connection.route.Store(next)
			close(old.replaced)
			utilnet.CloseIdleConnectionsFor(old.transport)
			log.Info("reloaded the kubeconfig")
		}
	})
}

func sameAccess(a, b *rest.Config) bool {
	return a.Host == b.Host && a.BearerToken == b.BearerToken && a.BearerTokenFile == b.BearerTokenFile &&
		reflect.DeepEqual(a.TLSClientConfig, b.TLSClientConfig) && reflect.DeepEqual(a.ExecProvider, b.ExecProvider)
}
