package kube

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
)

const kubeconfig = `
current-context: test
contexts: [{name: test, context: {cluster: test}}]
clusters: [{name: test, cluster: {server: "http://api.invalid"}}]
`

// silentServer has one Node, and opens watches that never speak or end. A real
// API server cannot be made to do that on a fake clock.
type silentServer struct {
	watches chan *http.Request
	version atomic.Int64
	gets    atomic.Int64
}

func (s *silentServer) RoundTrip(request *http.Request) (*http.Response, error) {
	node := fmt.Sprintf(`{"apiVersion":"v1","kind":"Node","metadata":{"name":"worker-1","resourceVersion":"%d"}}`, s.version.Load())
	var body io.Reader
	switch {
	case request.URL.Query().Has("watch"):
		silence, writer := io.Pipe()
		context.AfterFunc(request.Context(), func() { writer.CloseWithError(request.Context().Err()) })
		body = silence
		s.watches <- request
	case strings.HasSuffix(request.URL.Path, "/worker-1"):
		s.gets.Add(1)
		body = strings.NewReader(node)
	default:
		body = strings.NewReader(`{"apiVersion":"v1","kind":"NodeList","metadata":{"resourceVersion":"1"},"items":[` + node + `]}`)
	}
	return &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {"application/json"}}, Body: io.NopCloser(body)}, nil
}

// listedVersion keeps the version that the last list gave.
type listedVersion struct{ atomic.Value }

func (*listedVersion) Trim(node *corev1.Node) *corev1.Node { return node }
func (l *listedVersion) Replace(nodes []*corev1.Node)      { l.Store(nodes[0].ResourceVersion) }
func (*listedVersion) Put(*corev1.Node)                    {}
func (*listedVersion) Remove(*corev1.Node)                 {}

func connectTo(t *testing.T, transport http.RoundTripper) *Client {
	t.Helper()
	path := filepath.Join(t.TempDir(), "kubeconfig")
	if err := os.WriteFile(path, []byte(kubeconfig), 0o600); err != nil {
		t.Fatal(err)
	}
	client, err := Connect(Target{Kubeconfig: path}, nil)
	if err != nil {
		t.Fatal(err)
	}
	client.connection.route.Load().transport = transport
	return client
}

func watchSilentServer(t *testing.T, name string) (*silentServer, *listedVersion) {
	t.Helper()
	server, sink := &silentServer{watches: make(chan *http.Request, 10)}, &listedVersion{}
	server.version.Store(100)
	go WatchNodes(t.Context(), connectTo(t, server), slog.New(slog.DiscardHandler), name, sink)
	return server, sink
}

func TestAWatchThatOutlivesItsTimeoutIsReplaced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server, _ := watchSilentServer(t, "worker-1")
		first := <-server.watches
		timeout, err := time.ParseDuration(first.URL.Query().Get("timeoutSeconds") + "s")
		if err != nil {
			t.Fatal(err)
		}
		select {
		case <-server.watches:
			t.Fatal("a quiet watch was replaced before its timeout")
		case <-time.After(timeout):
		}
		if gets := server.gets.Load(); gets > int64(timeout/time.Minute) {
			t.Errorf("%d reads in %s at rest", gets, timeout)
		}
		select {
		case <-server.watches:
		case <-time.After(watchOverrun + reconnectSpread + time.Second):
			t.Fatal("the dead watch was not replaced")
		}
		if first.Context().Err() == nil {
			t.Error("the dead watch is still open")
		}
	})
}

func TestARestoreUnderAnOpenWatchIsNoticedWithinTwoMinutes(t *testing.T) {
	for _, name := range []string{"worker-1", ""} {
		// After a restore the revision is lower, until new writes take it past the old one.
		for _, restored := range []int64{50, 150} {
			synctest.Test(t, func(t *testing.T) {
				server, sink := watchSilentServer(t, name)
				<-server.watches
				server.version.Store(restored)
				time.Sleep(2 * time.Minute)
				if got := sink.Load(); got != fmt.Sprint(restored) {
					t.Errorf("watching %q: has version %s, want %d", name, got, restored)
				}
			})
		}
	}
}
