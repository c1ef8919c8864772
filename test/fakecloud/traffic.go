package fakecloud

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"sync"
	"time"

	lbpb "github.com/yandex-cloud/go-genproto/yandex/cloud/loadbalancer/v1"
)

// probeEvery stands in for every check's interval, so that a test need not wait seconds.
// A Machine is probed at the check's own interval.
const probeEvery = 100 * time.Millisecond

// traffic is what the balancers do. It dials only the loopback listeners that a test has
// given to Serve, and Machines, and never the address of any other VM or of a balancer. The network's lock guards it.
type traffic struct {
	network *network
	// hosts has the VMs that serve something, by targetKey.
	hosts  map[string]*host
	health map[member]*health
	turn   int

	life    context.Context
	end     context.CancelFunc
	probing sync.Once
	running sync.WaitGroup
}

type host struct {
	vm    *VM
	ports map[int64]*net.TCPAddr
	// machine, if not nil, has the ports.
	machine Machine
}

// member is a target of one balancer.
type member struct{ balancerID, target string }

// health has a target's status, and how many probes in a row have had the latest result.
type health struct {
	status lbpb.TargetState_Status
	passed bool
	streak int64
	// nextProbe is set for a Machine.
	nextProbe time.Time
}

func (h *health) count(passed bool, check *lbpb.HealthCheck) {
	if passed != h.passed {
		h.passed, h.streak = passed, 0
	}
	h.streak++
	switch {
	case passed && h.streak >= check.GetHealthyThreshold():
		h.status = lbpb.TargetState_HEALTHY
	case !passed && h.streak >= check.GetUnhealthyThreshold():
		h.status = lbpb.TargetState_UNHEALTHY
	}
}

func newTraffic(n *network) *traffic {
	t := &traffic{network: n, hosts: map[string]*host{}, health: map[member]*health{}}
	t.life, t.end = context.WithCancel(context.Background())
	return t
}

func (t *traffic) close() {
	t.end()
	t.running.Wait()
}

// Serve makes a loopback listener stand for a port of a VM's first NIC, while the VM runs.
func (c *Cloud) Serve(vm *VM, port int32, listener net.Listener) {
	address := listener.Addr().(*net.TCPAddr)
	if !address.IP.IsLoopback() {
		panic("fakecloud: " + address.String() + " is not on loopback")
	}
	t, key := c.network.traffic, targetKey(vm.Target())
	c.edit(func(*network) {
		if t.hosts[key] == nil {
			t.hosts[key] = &host{vm: vm, ports: map[int64]*net.TCPAddr{}}
		}
		t.hosts[key].ports[int64(port)] = address
	})
	c.startProbing()
}

func (c *Cloud) startProbing() {
	t := c.network.traffic
	t.probing.Do(func() {
		t.running.Go(func() {
			for sleep(t.life, probeEvery) == nil {
				c.probeAll()
			}
		})
	})
}

// members returns each target that serves something, with its check.
func (t *traffic) members() map[member]*lbpb.HealthCheck {
	members := map[member]*lbpb.HealthCheck{}
	if len(t.hosts) == 0 {
		return members
	}
	for id, balancer := range t.network.balancers {
		for _, attached := range balancer.GetAttachedTargetGroups() {
			for _, target := range t.network.groups[attached.GetTargetGroupId()].GetTargets() {
				if t.hosts[targetKey(target)] != nil {
					members[member{id, targetKey(target)}] = attached.GetHealthChecks()[0]
				}
			}
		}
	}
	return members
}

// forgetDetached makes a target that leaves, even for a moment, pass its checks anew.
func (t *traffic) forgetDetached() {
	members := t.members()
	maps.DeleteFunc(t.health, func(m member, _ *health) bool { return members[m] == nil })
}

func (c *Cloud) dialTarget(ctx context.Context, target string, port int64) (net.Conn, error) {
	c.network.mu.Lock()
	host := c.network.traffic.hosts[target]
	address := host.ports[port]
	c.network.mu.Unlock()
	if host.machine != nil {
		return host.machine.Dial(ctx, port)
	}
	if spec, exists := host.vm.snapshot(); !exists || spec.Status != Running || address == nil {
		return nil, fmt.Errorf("port %d of %s does not answer", port, target)
	}
	return new(net.Dialer).DialContext(ctx, "tcp", address.String())
}

func (c *Cloud) probeAll() {
	t := c.network.traffic
	for m, check := range locked(c, func(*network) map[member]*lbpb.HealthCheck { return t.members() }) {
		if locked(c, func(*network) bool { return t.hosts[m.target].machine != nil }) {
			c.probeMachine(m, check)
			continue
		}
		passed := c.probe(m.target, check)
		c.edit(func(*network) { t.healthOf(m).count(passed, check) })
	}
	c.edit(func(*network) { t.forgetDetached() })
}

func (t *traffic) healthOf(m member) *health {
	t.health[m] = cmp.Or(t.health[m], &health{status: lbpb.TargetState_INITIAL})
	return t.health[m]
}

// probeMachine starts a probe if one is due. It does not wait, since a Machine that is off never answers.
func (c *Cloud) probeMachine(m member, check *lbpb.HealthCheck) {
	t := c.network.traffic
	c.edit(func(*network) {
		h := t.healthOf(m)
		if time.Now().Before(h.nextProbe) {
			return
		}
		h.nextProbe = time.Now().Add(check.GetInterval().AsDuration())
		t.running.Go(func() {
			passed := c.probe(m.target, check)
			c.edit(func(*network) { h.count(passed, check) })
		})
	})
}

func (c *Cloud) probe(target string, check *lbpb.HealthCheck) bool {
	ctx, cancel := context.WithTimeout(c.network.traffic.life, check.GetTimeout().AsDuration())
	defer cancel()
	options := check.GetHttpOptions()
	conn, err := c.dialTarget(ctx, target, cmp.Or(options.GetPort(), check.GetTcpOptions().GetPort()))
	if err != nil {
		return false
	}
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	defer conn.Close()
	if options == nil {
		return true
	}
	if _, err := fmt.Fprintf(conn, "GET %s HTTP/1.0\r\n\r\n", options.GetPath()); err != nil {
		return false
	}
	reply, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		return false
	}
	defer reply.Body.Close()
	return reply.StatusCode == http.StatusOK
}

// DialBalancer stands in for a client's TCP connection to a balancer's host:port. It goes to the next healthy target.
func (c *Cloud) DialBalancer(ctx context.Context, _, hostAndPort string) (net.Conn, error) {
	address, err := netip.ParseAddrPort(hostAndPort)
	if err != nil {
		return nil, err
	}
	var target string
	var targetPort int64
	c.edit(func(n *network) {
		balancer := n.balancerAt(address.Addr().String())
		for _, listener := range balancer.GetListeners() {
			if listener.GetPort() == int64(address.Port()) && listener.GetProtocol() == lbpb.Listener_TCP {
				targetPort = listener.GetTargetPort()
			}
		}
		target = n.traffic.nextTarget(balancer.GetId())
	})
	if target == "" || targetPort == 0 {
		return nil, fmt.Errorf("%s has no listener, or no healthy target", hostAndPort)
	}
	return c.dialTarget(ctx, target, targetPort)
}

func (t *traffic) nextTarget(balancerID string) string {
	var healthy []string
	for m, h := range t.health {
		if m.balancerID == balancerID && h.status == lbpb.TargetState_HEALTHY {
			healthy = append(healthy, m.target)
		}
	}
	if len(healthy) == 0 {
		return ""
	}
	slices.Sort(healthy)
	t.turn++
	return healthy[t.turn%len(healthy)]
}

// Fetch makes one HTTP request through a balancer, on a connection of its own, and returns the body.
func (c *Cloud) Fetch(ctx context.Context, hostAndPort string) (string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+hostAndPort, nil)
	if err != nil {
		return "", err
	}
	reply, err := (&http.Transport{DialContext: c.DialBalancer, DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return "", err
	}
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	return string(body), err
}
