package main

import (
	"context"
	"fmt"
	"io"
	"net"
	"strings"
	"sync"
)

// relay passes TCP connections to the API server one for one, so that the server
// bears their whole cost and they can all be cut.
type relay struct {
	address, server string
	listener        net.Listener

	mu      sync.Mutex
	clients []net.Conn
}

func (s *stage) startRelay(ctx context.Context) (*relay, error) {
	address, err := s.cluster.FreeAddress()
	if err != nil {
		return nil, err
	}
	r := &relay{address: address, server: strings.TrimPrefix(s.cluster.URL, "https://")}
	return r, r.listen(ctx)
}

func (r *relay) listen(ctx context.Context) error {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", r.address)
	if err != nil {
		return fmt.Errorf("starting the relay: %w", err)
	}
	r.listener = listener
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			r.mu.Lock()
			r.clients = append(r.clients, client)
			r.mu.Unlock()
			go r.pass(ctx, client)
		}
	}()
	return nil
}

// pass ends both sides when either ends. The agent is the one to notice.
func (r *relay) pass(ctx context.Context, client net.Conn) {
	defer client.Close()
	server, err := new(net.Dialer).DialContext(ctx, "tcp", r.server)
	if err != nil {
		return
	}
	go func() {
		defer server.Close()
		_, _ = io.Copy(server, client)
	}()
	_, _ = io.Copy(client, server)
}

func (r *relay) dropConnections() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, client := range r.clients {
		_ = client.Close()
	}
	r.clients = nil
}

// shut refuses connections until the next listen.
func (r *relay) shut() {
	_ = r.listener.Close()
	r.dropConnections()
}
