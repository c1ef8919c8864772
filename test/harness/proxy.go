package harness

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
)

// ProxyRequest is a request on its way to the API server.
type ProxyRequest struct {
	Method string
	Path   string // such as /api/v1/nodes/worker-1/status
	Query  url.Values
	Body   []byte
}

// IsWatch reports whether the request opens a watch.
func (r ProxyRequest) IsWatch() bool { return r.Query.Get("watch") == "true" }

// IsNodeWrite reports whether the request changes or deletes a Node. A dry run does not.
func (r ProxyRequest) IsNodeWrite() bool {
	return r.Method != http.MethodGet && strings.HasPrefix(r.Path, "/api/v1/nodes") && !r.Query.Has("dryRun")
}

// A ProxyHook runs on the proxy's goroutine, and may block to hold the request.
// The context ends when the client gives up. An error becomes the answer: one
// from k8s.io/apimachinery/pkg/api/errors as that status, any other as a
// broken stream.
type ProxyHook func(ctx context.Context, request ProxyRequest) error

// ProxyHooks let a test act at an exact point of a request.
type ProxyHooks struct {
	Before ProxyHook // before the API server sees the request
	After  ProxyHook // once it has answered, before the client hears of it
}

// Proxy stands between one program and the API server.
type Proxy struct {
	// URL is the proxy's own.
	URL string
	// Kubeconfig is the path of a kubeconfig that leads through the proxy.
	Kubeconfig string

	server  *http.Server
	forward httputil.ReverseProxy

	mu       sync.Mutex
	hooks    ProxyHooks
	requests []ProxyRequest
	link     context.Context // ends at each Partition
	cut      context.CancelFunc
	healed   chan struct{} // nil unless partitioned
}

// StartProxy serves a proxy that passes requests on as the identity.
func (c *Cluster) StartProxy(identity Identity) (*Proxy, error) {
	transport, err := rest.TransportFor(c.Config(identity))
	if err != nil {
		return nil, fmt.Errorf("making the proxy's client: %w", err)
	}
	target, err := url.Parse(c.URL)
	if err != nil {
		return nil, err
	}
	listener, err := new(net.ListenConfig).Listen(c.life, "tcp", "127.0.0.1:0")
	if err != nil {
		return nil, fmt.Errorf("starting a proxy: %w", err)
	}
	quiet := log.New(io.Discard, "", 0)
	p := &Proxy{URL: "https://" + listener.Addr().String()}
	p.link, p.cut = context.WithCancel(context.Background())
	p.forward = httputil.ReverseProxy{
		Rewrite:       func(r *httputil.ProxyRequest) { r.SetURL(target) },
		Transport:     transport,
		FlushInterval: -1,
		ErrorLog:      quiet,
		ErrorHandler:  func(w http.ResponseWriter, _ *http.Request, err error) { answerWith(w, err) },
	}
	served := tls.Certificate{Certificate: [][]byte{c.serving.certificate.Raw}, PrivateKey: c.serving.key}
	p.server = &http.Server{
		Handler:           http.HandlerFunc(p.serve),
		TLSConfig:         &tls.Config{Certificates: []tls.Certificate{served}},
		ReadHeaderTimeout: requestTimeout,
		ErrorLog:          quiet,
	}
	go p.server.ServeTLS(listener, "", "") //nolint:errcheck // It returns when Close stops it.
	context.AfterFunc(c.life, p.Close)
	p.Kubeconfig, err = c.kubeconfig(p.URL, identity)
	return p, err
}

// Close stops the proxy and ends all its requests.
func (p *Proxy) Close() { _ = p.server.Close() }

// SetHooks replaces the hooks.
func (p *Proxy) SetHooks(hooks ProxyHooks) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.hooks = hooks
}

// Requests returns the requests so far that match, refused and held ones
// included. A nil match takes all.
func (p *Proxy) Requests(match func(ProxyRequest) bool) []ProxyRequest {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(p.requests), func(r ProxyRequest) bool { return match != nil && !match(r) })
}

// Partition breaks the requests in flight, watches too, and holds new ones until Heal.
func (p *Proxy) Partition() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cut()
	p.link, p.cut = context.WithCancel(context.Background())
	if p.healed == nil {
		p.healed = make(chan struct{})
	}
}

// Heal lets through the held requests whose clients still wait, and all later ones.
func (p *Proxy) Heal() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.healed != nil {
		close(p.healed)
		p.healed = nil
	}
}

func (p *Proxy) serve(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		answerWith(w, err)
		return
	}
	r.Body = io.NopCloser(bytes.NewReader(body))
	request := ProxyRequest{Method: r.Method, Path: r.URL.Path, Query: r.URL.Query(), Body: body}

	p.mu.Lock()
	p.requests = append(p.requests, request)
	hooks, link, healed := p.hooks, p.link, p.healed
	p.mu.Unlock()

	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	defer context.AfterFunc(link, cancel)()
	if healed != nil {
		select {
		case <-healed:
		case <-ctx.Done():
			answerWith(w, ctx.Err())
			return
		}
	}
	if hooks.Before != nil {
		if err := hooks.Before(ctx, request); err != nil {
			answerWith(w, err)
			return
		}
	}
	forward := p.forward
	if hooks.After != nil {
		forward.ModifyResponse = func(*http.Response) error { return hooks.After(ctx, request) }
	}
	forward.ServeHTTP(w, r.WithContext(ctx))
}

func answerWith(w http.ResponseWriter, err error) {
	refusal, isStatus := errors.AsType[*apierrors.StatusError](err)
	if !isStatus {
		panic(http.ErrAbortHandler)
	}
	status := refusal.Status()
	status.TypeMeta = metav1.TypeMeta{Kind: "Status", APIVersion: "v1"}
	if seconds, suggested := apierrors.SuggestsClientDelay(err); suggested {
		w.Header().Set("Retry-After", strconv.Itoa(seconds))
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(int(status.Code))
	_ = json.NewEncoder(w).Encode(status)
}
