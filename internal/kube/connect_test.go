package kube

import (
	"io"
	"net/http"
	"strings"
	"syscall"
	"testing"

	utilnet "k8s.io/apimachinery/pkg/util/net"
)

type answer func() (*http.Response, error)

func (a answer) RoundTrip(*http.Request) (*http.Response, error) { return a() }

func TestOnlyADeadServiceIPNamesTheFlag(t *testing.T) {
	for target, named := range map[Target]bool{{}: true, {APIServer: "https://api.invalid"}: false, {Kubeconfig: "file"}: false} {
		client := connectTo(t, answer(func() (*http.Response, error) { return nil, syscall.ECONNREFUSED }))
		client.connection.target = target
		_, err := client.Node(t.Context(), "n")
		if strings.Contains(err.Error(), "--api-server") != named || !utilnet.IsConnectionRefused(err) {
			t.Errorf("%+v: got %v", target, err)
		}
	}
}

func TestOnlyTheAPIServersOwnNotFoundMeansGone(t *testing.T) {
	const status = `{"apiVersion":"v1","kind":"Status","status":"Failure","reason":"NotFound","code":404,"details":`
	for _, test := range []struct {
		contentType, body string
		gone              bool
	}{
		{"application/json", status + `{"kind":"nodes","name":"n"}}`, true},
		{"application/json", status + `{}}`, false},
		{"application/json", `{"message":"no route"}`, false},
		{"text/html", "<h1>404 Not Found</h1>", false},
		{"", "", false},
	} {
		client := connectTo(t, answer(func() (*http.Response, error) {
			return &http.Response{
				StatusCode: http.StatusNotFound, Header: http.Header{"Content-Type": {test.contentType}}, Body: io.NopCloser(strings.NewReader(test.body)),
			}, nil
		}))
		if _, err := client.Node(t.Context(), "n"); err == nil || IsGone(err) != test.gone || IsStale(err) != test.gone {
			t.Errorf("%+v: got %v", test, err)
		}
	}
}
