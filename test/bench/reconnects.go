package main

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/yc-node/yc-node/test/harness"
)

// measureReconnects cuts every agent's connection, and then kills the API server.
func (s *stage) measureReconnects(ctx context.Context, r *relay, agents int) ([]row, error) {
	if err := s.cluster.ForgetRequests(); err != nil {
		return nil, err
	}
	began := time.Now()
	r.dropConnections()
	dropped, err := s.reconnectRows(ctx, "a dropped connection", began, agents)
	if err != nil {
		return nil, err
	}

	// A watch that ends within a second counts as a failure, not as a break.
	if err := sleep(ctx, 2*time.Second); err != nil {
		return nil, err
	}
	// Like a load balancer, the relay refuses connections until the server is ready.
	r.shut()
	s.cluster.StopAPIServer()
	if err := s.cluster.ForgetRequests(); err != nil {
		return nil, err
	}
	if err := s.cluster.StartAPIServer(ctx); err != nil {
		return nil, err
	}
	began = time.Now()
	if err := r.listen(ctx); err != nil {
		return nil, err
	}
	restarted, err := s.reconnectRows(ctx, "the API server's restart", began, agents)
	return slices.Concat(dropped, restarted), err
}

func (s *stage) reconnectRows(ctx context.Context, cause string, began time.Time, agents int) ([]row, error) {
	watches, err := s.awaitWatches(ctx, agents)
	if err != nil {
		return nil, err
	}
	requests, err := s.cluster.Requests(harness.RequestFilter{UserAgent: harness.AgentName})
	if err != nil {
		return nil, err
	}
	// An agent's first request is the dear one: it comes with a TLS handshake.
	firsts := map[string]time.Duration{}
	for _, request := range requests {
		if first, known := firsts[request.User]; !known || request.Time.Sub(began) < first {
			firsts[request.User] = request.Time.Sub(began)
		}
	}
	arrivals := samples(slices.Collect(maps.Values(firsts)))
	last := slices.MaxFunc(watches, func(a, b harness.Request) int { return a.Time.Compare(b.Time) })
	after := fmt.Sprintf("%d agents after %s", agents, cause)
	return []row{
		{measure: after + ": most reconnects in a second", ours: count(arrivals.busiest(time.Second)), target: atMost(count(agents / 2))},
		{measure: after + ": requests in all", ours: count(len(requests))},
		{measure: after + ": until all watch again", ours: span(last.Time.Sub(began))},
	}, nil
}

// awaitWatches returns the agents' open watches, once each has opened one.
func (s *stage) awaitWatches(ctx context.Context, agents int) (watches []harness.Request, err error) {
	err = poll(ctx, time.Second, "every agent to watch", func() (bool, error) {
		watches, err = s.cluster.Requests(harness.RequestFilter{UserAgent: harness.AgentName, OpenOnly: true})
		return len(watches) == agents, err
	})
	return watches, err
}
