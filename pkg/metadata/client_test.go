package metadata

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func serve(t *testing.T, handler http.HandlerFunc) *Client {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	client, err := NewClient(server.URL + "/")
	if err != nil {
		t.Fatal(err)
	}
	return client
}

func TestNewClientTakesOnlySchemeHostAndPort(t *testing.T) {
	for _, url := range []string{"", "localhost", "localhost:80", "ftp://localhost", "http://", "http://localhost/v1", "http://a:b@localhost"} {
		if _, err := NewClient(url); err == nil {
			t.Errorf("%q was accepted", url)
		}
	}
}

func TestAReplyIsTakenUpToTheLimitAndNoFurther(t *testing.T) {
	atLimit := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		_, _ = w.Write([]byte(sample + strings.Repeat(" ", MaxReply-len(sample))))
	})
	if _, err := atLimit.Instance(t.Context()); err != nil {
		t.Errorf("a reply at the limit: %v", err)
	}
	endless := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		for range 1024 {
			if _, err := w.Write(make([]byte, 1<<20)); err != nil {
				return
			}
		}
		t.Error("the client read a whole gibibyte")
	})
	if _, err := endless.Instance(t.Context()); err == nil || !strings.Contains(err.Error(), "4 MiB") {
		t.Errorf("a reply past the limit: %v", err)
	}
}

func TestARedirectIsNotFollowed(t *testing.T) {
	client := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/elsewhere" {
			t.Error("the redirect was followed")
		}
		http.Redirect(w, r, "/elsewhere", http.StatusFound)
	})
	if _, err := client.Instance(t.Context()); err == nil || !strings.Contains(err.Error(), "302") {
		t.Errorf("got %v", err)
	}
}

func TestTokenFailuresNameTheirCause(t *testing.T) {
	answering := func(code int) *Client {
		return serve(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(code) })
	}
	if _, _, err := answering(http.StatusNotFound).Token(t.Context()); !errors.Is(err, ErrNoServiceAccount) {
		t.Errorf("404 gives %v", err)
	}
	if _, _, err := answering(http.StatusBadRequest).Token(t.Context()); err == nil || !strings.Contains(err.Error(), "gce_http_token") {
		t.Errorf("400 gives %v", err)
	}
}
