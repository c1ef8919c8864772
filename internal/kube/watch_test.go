package kube

import (
	"context"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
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

// deadBackend lists no Nodes, and opens watches that never speak or end. A real
// API server cannot be made to do that on a fake clock.
type deadBackend struct{ watches chan *http.Request }

func (b deadBackend) RoundTrip(request *http.Request) (*http.Response, error) {
	body := io.NopCloser(strings.NewReader(`{"apiVersion":"v1","kind":"NodeList","metadata":{"resourceVersion":"1"}}`))
	if request.URL.Query().Has("watch") {
		silence, writer := io.Pipe()
		context.AfterFunc(request.Context(), func() { writer.CloseWithError(request.Context().Err()) })
		body = silence
		b.watches <- request
	}
	return &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {"application/json"}}, Body: body}, nil
}

type discardNodes struct{}

func (discardNodes) Keep(node *corev1.Node) *corev1.Node { return node }
func (discardNodes) Replace([]*corev1.Node)              {}
func (discardNodes) Put(*corev1.Node)                    {}
func (discardNodes) Remove(*corev1.Node)                 {}

func TestAWatchThatOutlivesItsTimeoutIsReplaced(t *testing.T) {
	path := filepath.Join(t.TempDir(), "kubeconfig")
	if err := os.WriteFile(path, []byte(kubeconfig), 0o600); err != nil {
		t.Fatal(err)
	}
	synctest.Test(t, func(t *testing.T) {
		client, err := Connect(Target{Kubeconfig: path}, nil)
		if err != nil {
			t.Fatal(err)
		}
		backend := deadBackend{make(chan *http.Request, 2)}
		client.connection.route.Load().transport = backend
		go WatchNodes(t.Context(), client, "worker-1", discardNodes{})

		first := <-backend.watches
		timeout, err := time.ParseDuration(first.URL.Query().Get("timeoutSeconds") + "s")
		if err != nil {
			t.Fatal(err)
		}
		select {
		case <-backend.watches:
			t.Fatal("a quiet watch was replaced before its timeout")
		case <-time.After(timeout):
		}
		select {
		case <-backend.watches:
		case <-time.After(watchOverrun + reconnectSpread):
			t.Fatal("the dead watch was not replaced")
		}
		if first.Context().Err() == nil {
			t.Error("the dead watch is still open")
		}
	})
}
