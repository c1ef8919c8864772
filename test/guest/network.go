package guest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"os"
	"os/exec"
	"strings"
	"sync"
	"time"

	"github.com/yc-node/yc-node/test/fakecloud"
)

// The addresses are from the range that is reserved for benchmarks.
const (
	// Gateway is each guest's router. The API server, metadata and the cloud's API listen there.
	Gateway = "198.18.0.1"
	// PodRange is what kube-proxy takes for the cluster's.
	PodRange = "198.19.0.0/16"

	metadataAddress = Gateway + ":8080"
	// MetadataURL gives each guest its own VM's metadata.
	MetadataURL = "http://" + metadataAddress
	// CloudEndpoint is the cloud's API, without TLS.
	CloudEndpoint = Gateway + ":8443"

	// routeEvery is how soon a change of the route table reaches packets.
	routeEvery = 200 * time.Millisecond
)

// Network is a cloud's network, made of this namespace's kernel. Guests share no link: each packet
// is routed, and one for a pod finds its way only by the route table of fakecloud.DefaultSubnet.
type Network struct {
	cloud   *fakecloud.Cloud
	life    context.Context
	end     context.CancelFunc
	running sync.WaitGroup

	mu     sync.Mutex
	guests map[string]*Guest // by address
	// routeErr is the last failure to follow the route table.
	routeErr error
}

// StartNetwork gives the namespace the address Gateway. It holds one Network at a time.
func StartNetwork(ctx context.Context, cloud *fakecloud.Cloud) (*Network, error) {
	if err := checkIsolation(); err != nil {
		return nil, err
	}
	// As in the cloud, a packet with no route is dropped in silence.
	if err := ip(ctx, "link set lo up", "address replace "+Gateway+"/32 dev lo", "route replace blackhole "+PodRange); err != nil {
		return nil, err
	}
	if err := os.WriteFile("/proc/sys/net/ipv4/ip_forward", []byte("1"), 0); err != nil {
		return nil, err
	}
	n := &Network{cloud: cloud, guests: map[string]*Guest{}}
	n.life, n.end = context.WithCancel(context.Background())
	err := errors.Join(
		n.relay(metadataAddress, n.metadataOf),
		n.relay(CloudEndpoint, func(string) string { return cloud.Endpoint() }),
	)
	if err != nil {
		return nil, errors.Join(err, n.Close())
	}
	n.running.Go(n.followRoutes)
	return n, nil
}

// Close cuts every guest's power, and removes its link.
func (n *Network) Close() error {
	n.end()
	n.running.Wait()
	problems := []error{n.routeErr}
	for _, guest := range n.guests {
		guest.CutPower()
		problems = append(problems, ip(context.Background(), "link delete "+guest.tap))
	}
	return errors.Join(problems...)
}

// Hosts is the value of shell.HostsVariable.
func (n *Network) Hosts() string {
	n.mu.Lock()
	defer n.mu.Unlock()
	var entries []string
	for address, guest := range n.guests {
		entries = append(entries, guest.Name()+"="+address)
	}
	return strings.Join(entries, " ")
}

func (n *Network) metadataOf(client string) string {
	n.mu.Lock()
	defer n.mu.Unlock()
	if guest := n.guests[client]; guest != nil {
		return guest.metadataAddress
	}
	return ""
}

// relay passes each connection to the loopback address that target gives for its client.
func (n *Network) relay(address string, target func(client string) string) error {
	listener, err := new(net.ListenConfig).Listen(n.life, "tcp", address)
	if err != nil {
		return err
	}
	context.AfterFunc(n.life, func() { _ = listener.Close() })
	n.running.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			host, _, _ := net.SplitHostPort(client.RemoteAddr().String())
			n.running.Go(func() { n.pass(client, target(host)) })
		}
	})
	return nil
}

func (n *Network) pass(client net.Conn, target string) {
	defer client.Close()
	server, err := new(net.Dialer).DialContext(n.life, "tcp", target)
	if err != nil {
		return
	}
	defer context.AfterFunc(n.life, func() { _ = server.Close() })()
	go func() {
		defer server.Close()
		_, _ = io.Copy(server, client)
	}()
	_, _ = io.Copy(client, server)
}

func (n *Network) followRoutes() {
	var applied map[string]string
	for {
		select {
		case <-n.life.Done():
			return
		case <-time.After(routeEvery):
		}
		wanted := n.wantedRoutes()
		if maps.Equal(wanted, applied) {
			continue
		}
		var commands []string
		for prefix := range applied {
			if wanted[prefix] == "" {
				commands = append(commands, "route delete "+prefix)
			}
		}
		for prefix, nextHop := range wanted {
			commands = append(commands, "route replace "+prefix+" via "+nextHop)
		}
		if err := ip(context.Background(), commands...); err != nil {
			n.routeErr = err
		}
		applied = wanted
	}
}

// wantedRoutes returns the next hop of each prefix. As in the cloud, one that no guest has drops its traffic.
func (n *Network) wantedRoutes() map[string]string {
	n.mu.Lock()
	defer n.mu.Unlock()
	wanted := map[string]string{}
	for _, route := range n.cloud.SubnetRoutes(fakecloud.DefaultSubnet) {
		if n.guests[route.GetNextHopAddress()] != nil {
			wanted[route.GetDestinationPrefix()] = route.GetNextHopAddress()
		}
	}
	return wanted
}

func ip(ctx context.Context, commands ...string) error {
	cmd := exec.CommandContext(ctx, "ip", "-batch", "-")
	cmd.Stdin = strings.NewReader(strings.Join(commands, "\n") + "\n")
	if err := RunOnHost(cmd); err != nil {
		return fmt.Errorf("%q: %w", commands, err)
	}
	return nil
}
