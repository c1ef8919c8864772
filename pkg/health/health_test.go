package health

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

func TestLivenessFailsOnlyForAStuckLoop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		state := NewState(time.Minute)
		expect := func(when, path string, want int) {
			t.Helper()
			reply := httptest.NewRecorder()
			state.Handler(prometheus.NewRegistry()).ServeHTTP(reply, httptest.NewRequestWithContext(t.Context(), http.MethodGet, path, nil))
			if reply.Code != want {
				t.Errorf("%s: %s gives %d, want %d", when, path, reply.Code, want)
			}
		}
		state.Set(false, "metadata is down")
		time.Sleep(time.Hour)
		expect("before the loop", "/healthz", http.StatusOK)
		expect("before the loop", "/readyz", http.StatusServiceUnavailable)

		state.Set(true, "fine")
		state.Beat()
		time.Sleep(time.Minute)
		expect("turning", "/healthz", http.StatusOK)
		expect("turning", "/readyz", http.StatusOK)
		time.Sleep(time.Second)
		expect("stuck", "/healthz", http.StatusServiceUnavailable)
		state.Rest()
		expect("standing by", "/healthz", http.StatusOK)
	})
}
