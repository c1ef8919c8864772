package network

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"

	"github.com/yc-node/yc-node/controller/internal/cloud"
	"github.com/yc-node/yc-node/internal/seeded"
	"github.com/yc-node/yc-node/pkg/inventory"
)

func TestMain(m *testing.M) { seeded.Main(m, 1000) }

// TestHistories checks every write as it is made. At the end, with the faults gone,
// all must be as it should, or have a Warning, and nothing more may be written.
func TestHistories(t *testing.T) {
	histories, operations := 0, 0
	rapid.Check(t, func(t *rapid.T) {
		w := newWorld(t)
		for range w.Below(12) {
			w.happen()
			w.run(w.Below(4), time.Duration(1+w.Below(10))*time.Second)
		}
		w.end()
		histories++
		operations += len(w.operations)
	})
	if !t.Failed() && operations < 3*histories {
		t.Errorf("%d histories made only %d operations, so they check little", histories, operations)
	}
	t.Logf("%d histories, %d operations", histories, operations)
}

func newWorld(t *rapid.T) *world {
	w := &world{Dice: seeded.Dice{T: t}, now: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC), foreign: map[string]string{}, orphans: map[string]bool{}}
	w.routeQuota = seeded.Pick(w.Dice, 100, 100, 7)
	for range 1 + w.Below(3) {
		w.addMachine()
	}
	w.addOthers()
	w.addService()
	if w.OneIn(3) {
		w.addDeckhouses()
	}
	w.now = w.now.Add(time.Minute)
	w.elect()
	return w
}

func (w *world) addOthers() {
	for _, route := range []cloud.Route{
		{Prefix: netip.MustParsePrefix("0.0.0.0/0"), NextHop: "gateway"},
		{Prefix: netip.MustParsePrefix("10.245.0.0/24"), NextHop: "10.9.0.1", Labels: map[string]string{nodeLabel: "outside-our-cidr"}},
		{Prefix: netip.MustParsePrefix("10.244.200.0/24"), NextHop: "10.9.0.2", Labels: map[string]string{nodeLabel: "theirs", cloud.LabelCluster: theirName}},
		{Prefix: netip.MustParsePrefix("10.244.3.0/24"), NextHop: "10.9.0.3"},
	} {
		w.routes = append(w.routes, route)
		w.foreign[route.Prefix.String()] = "route"
	}
	theirs := map[string]string{cloud.LabelCluster: theirName, "yc-node-service": "theirs"}
	w.groups = []cloud.TargetGroup{{ID: "g1", Name: theirName + "net"}, {ID: "g2", Name: "yc-node-theirs-1", Labels: theirs}}
	if w.OneIn(6) {
		w.groups[0].Targets = []cloud.Target{w.machines[0].target()}
	}
	w.balancers = []cloud.Balancer{
		{ID: "b1", Name: "atheirs", Labels: theirs, Groups: []cloud.Attachment{{GroupID: "g2"}}},
		{ID: "b2", Name: "aunlabeled", Groups: []cloud.Attachment{{GroupID: "g1"}}},
	}
	for _, name := range []string{theirName + "net", "yc-node-theirs-1", "atheirs", "aunlabeled"} {
		w.foreign[name] = "resource"
	}
}

// addDeckhouses leaves what that CCM would have made for the first Service and the last Node.
func (w *world) addDeckhouses() {
	m := w.machines[len(w.machines)-1]
	if len(w.groups[0].Targets) > 0 || w.services[0].Spec.LoadBalancerClass != nil {
		return
	}
	w.routes = append(w.routes, cloud.Route{Prefix: netip.MustParsePrefix(m.node.Spec.PodCIDRs[0]), NextHop: m.target().Address, Labels: map[string]string{nodeLabel: m.node.Name}})
	w.groups = append(w.groups, cloud.TargetGroup{ID: "g3", Name: ourName + "net", Targets: []cloud.Target{m.target()}})
	w.balancers = append(w.balancers, cloud.Balancer{
		ID: "b3", Name: "a" + string(w.services[0].UID), Address: "old",
		Listeners: []cloud.Listener{{Name: "http", Port: 80, TargetPort: 30080}}, Groups: []cloud.Attachment{{GroupID: "g3"}},
	})
	w.services[0].Finalizers = []string{finalizer}
}

// addMachine takes the lowest free pod CIDR, so that CIDRs pass from Node to Node.
func (w *world) addMachine() {
	name := w.next("node")
	m := &machine{node: &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name), CreationTimestamp: metav1.NewTime(w.now)}}}
	m.vm = cloud.VM{VM: inventory.VM{ID: w.next("vm"), Name: name, FolderID: "f", Status: inventory.Running}, Zone: "a"}
	w.readdress(m)
	m.node.Spec.ProviderID = "yandex://" + m.vm.ID
	for i := 0; m.node.Spec.PodCIDRs == nil; i++ {
		cidr := fmt.Sprintf("10.244.%d.0/24", i)
		if !slices.ContainsFunc(w.machines, func(other *machine) bool { return other.node.Spec.PodCIDRs[0] == cidr }) {
			m.node.Spec.PodCIDRs = []string{cidr}
		}
	}
	w.machines = append(w.machines, m)
}

func (w *world) readdress(m *machine) {
	w.serial++
	m.vm.NICs = []cloud.NIC{{SubnetID: seeded.Pick(w.Dice, "one", "one", "two"), Address: netip.AddrFrom4([4]byte{10, 1, byte(w.serial >> 8), byte(w.serial)})}}
}

func (w *world) addService() {
	name := w.next("service")
	service := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name), ResourceVersion: w.next("")}}
	service.Spec = corev1.ServiceSpec{Type: corev1.ServiceTypeLoadBalancer, Ports: []corev1.ServicePort{{Port: 80, NodePort: 30080}}}
	if w.OneIn(10) {
		service.Spec.LoadBalancerClass = new("other")
	}
	w.services = append(slices.Clone(w.services), service)
}

func (w *world) happen() {
	i := w.Below(len(w.machines))
	m := w.machines[i]
	switch w.Below(18) {
	case 0, 1:
		w.addMachine()
	case 2:
		if len(w.machines) > 1 {
			w.machines = slices.Delete(w.machines, i, i+1)
		}
	case 3:
		w.readdress(m)
	case 4:
		m.node = m.node.DeepCopy()
		m.node.Labels = map[string]string{corev1.LabelNodeExcludeBalancers: "true"}
		if w.OneIn(3) {
			m.node.Labels = nil
		}
	case 5:
		w.addService()
	case 6:
		w.paused = !w.paused
	case 7:
		w.listingFails, w.cloudFails, w.apiFails = w.OneIn(2), w.OneIn(4), w.OneIn(4)
	case 8, 9:
		w.writesToFault, w.faultIsDeath = 1+w.Below(3), w.OneIn(2)
	case 10:
		w.elect()
	case 11:
		w.lag()
	case 12:
		// Someone adds a route, between our writes.
		if len(w.routes) < w.routeQuota && !slices.ContainsFunc(w.operations, func(o *operation) bool { return !o.Done }) {
			route := cloud.Route{Prefix: netip.PrefixFrom(netip.AddrFrom4([4]byte{172, 16, byte(len(w.foreign)), 0}), 24), NextHop: "10.9.0.9"}
			w.routes = append(slices.Clone(w.routes), route)
			w.foreign[route.Prefix.String()] = "route"
		}
	default:
		if len(w.services) > 0 {
			w.changeService(w.Below(len(w.services)))
		}
	}
}

// lag freezes the cache, or thaws it. A new leader's may be older than its first reading of the cloud, and so lack a Service.
func (w *world) lag() {
	if w.cached != nil {
		w.cached = nil
		return
	}
	w.cached = append([]*corev1.Service{}, w.services...)
	if len(w.cached) > 0 && w.OneIn(2) {
		w.cached = w.cached[:len(w.cached)-1]
		w.elect()
	}
}

func (w *world) changeService(i int) {
	name := "a" + string(w.services[i].UID)
	w.editService(i, func(s *corev1.Service) {
		switch w.Below(9) {
		case 0, 1:
			s.DeletionTimestamp = new(metav1.NewTime(w.now))
		case 2:
			s.DeletionTimestamp, s.Finalizers = new(metav1.NewTime(w.now)), nil
			w.orphans[name] = true
		case 3:
			if s.Spec.LoadBalancerClass == nil {
				s.Spec.Type, s.Status = seeded.Pick(w.Dice, corev1.ServiceTypeClusterIP, corev1.ServiceTypeLoadBalancer), corev1.ServiceStatus{}
			}
		case 4, 5:
			s.Spec.Ports = append(s.Spec.Ports, corev1.ServicePort{Port: int32(81 + len(s.Spec.Ports)), NodePort: 30081})
			s.Spec.Ports = s.Spec.Ports[:min(10, len(s.Spec.Ports))]
		case 6:
			s.Annotations = seeded.Pick(w.Dice, nil, map[string]string{"yandex.cloud/load-balancer-typ": "internal"})
		case 7:
			w.balancers = slices.Clone(w.balancers)
			if b := w.balancer(name); b != nil {
				b.Protected = true
			}
		case 8:
			w.balancers = slices.DeleteFunc(slices.Clone(w.balancers), func(b cloud.Balancer) bool { return b.Name == name })
		}
	})
}

func (w *world) end() {
	w.paused, w.cached, w.writesToFault = false, nil, 0
	w.listingFails, w.cloudFails, w.apiFails = false, false, false
	// A tick is longer than any wait but that for a raised quota, so three quiet ones are the end.
	for quiet, ticks := 0, 0; quiet < 3; ticks++ {
		w.require(ticks < 40, "the writes never end")
		writes := w.writes - w.overQuota
		w.run(1, 121*time.Second)
		quiet++
		if w.writes-w.overQuota > writes {
			quiet = 0
		}
	}
	for range 10 {
		if slices.ContainsFunc(w.operations, func(o *operation) bool { return !o.Done }) {
			w.run(1, 15*time.Second)
		}
	}
	w.checkEnd()
}
