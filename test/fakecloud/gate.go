package fakecloud

import (
	"context"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
)

// gate is a loopback listener that can be down. It then resets connections but
// keeps its port, which another test's server could otherwise take.
type gate struct {
	net.Listener
	refused atomic.Int64

	mu   sync.Mutex
	down bool
	open map[net.Conn]struct{}
}

func listen() (*gate, error) {
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", "127.0.0.1:0")
	if err != nil {
		return nil, fmt.Errorf("listening on loopback: %w", err)
	}
	return &gate{Listener: listener, open: map[net.Conn]struct{}{}}, nil
}

func (g *gate) Accept() (net.Conn, error) {
	for {
		conn, err := g.Listener.Accept()
		if err != nil {
			return nil, err
		}
		if g.admit(conn) {
			return gateConn{Conn: conn, gate: g}, nil
		}
		g.refused.Add(1)
		reset(conn)
	}
}

func (g *gate) admit(conn net.Conn) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.down {
		g.open[conn] = struct{}{}
	}
	return !g.down
}

func (g *gate) setDown(down bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.down = down
	if down {
		for conn := range g.open {
			reset(conn)
		}
	}
}

func reset(conn net.Conn) {
	_ = conn.(*net.TCPConn).SetLinger(0)
	_ = conn.Close()
}

type gateConn struct {
	net.Conn
	gate *gate
}

func (c gateConn) Close() error {
	c.gate.mu.Lock()
	delete(c.gate.open, c.Conn)
	c.gate.mu.Unlock()
	return c.Conn.Close()
}
