// Package health tells probes, Prometheus and systemd how a program is doing.
package health

import (
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// State is the health of a program with one loop. It is safe for concurrent use.
type State struct {
	stuckAfter time.Duration
	changed    chan struct{}

	mu       sync.Mutex
	lastBeat time.Time // zero while no loop runs
	started  bool
	ready    bool
	status   string
}

// NewState returns the state of a program that is starting. Its loop counts as
// stuck when it goes without a Beat for stuckAfter.
func NewState(stuckAfter time.Duration) *State {
	return &State{stuckAfter: stuckAfter, changed: make(chan struct{}, 1), status: "starting"}
}

// Beat says that the loop is turning.
func (s *State) Beat() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lastBeat = time.Now()
}

// Rest says that no Beat is to be expected until the next one.
func (s *State) Rest() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lastBeat = time.Time{}
}

// Set gives the readiness and a line for people. The first call ends the
// start-up, ready or not: what systemd orders after us may be what we wait for.
func (s *State) Set(ready bool, status string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.started && s.ready == ready && s.status == status {
		return
	}
	s.started, s.ready, s.status = true, ready, status
	select {
	case s.changed <- struct{}{}:
	default:
	}
}

func (s *State) liveness() (bool, string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.lastBeat.IsZero() && time.Since(s.lastBeat) > s.stuckAfter {
		return false, fmt.Sprintf("the main loop has been stuck for over %s", s.stuckAfter)
	}
	return true, "ok"
}

func (s *State) readiness() (bool, string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.ready, s.status
}

// Handler serves /healthz, /readyz and /metrics.
func (s *State) Handler(metrics prometheus.Gatherer) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /healthz", probe(s.liveness))
	mux.Handle("GET /readyz", probe(s.readiness))
	// A gzip writer would cost the agent a megabyte, to save a few kilobytes.
	mux.Handle("GET /metrics", promhttp.HandlerFor(metrics, promhttp.HandlerOpts{DisableCompression: true}))
	return mux
}

func probe(check func() (bool, string)) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		ok, text := check()
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		if !ok {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		_, _ = fmt.Fprintln(w, text)
	}
}
