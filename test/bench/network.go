package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/yc-node/yc-node/test/fakecloud"
	"github.com/yc-node/yc-node/test/harness"
)

const (
	routeTable    = "pods"
	operationTime = time.Second
)

// addRoutedWorkers creates VMs in one zone. The last few are in a second subnet.
func (s *stage) addRoutedWorkers(n, inSecondSubnet int) []*worker {
	s.cloud.AddSubnet("second", fakecloud.DefaultNetwork, fakecloud.DefaultZone)
	workers := s.addWorkers(n)
	for i, w := range workers {
		w.vm.Update(func(spec *fakecloud.Spec) {
			spec.Zone = fakecloud.DefaultZone
			if i >= n-inSecondSubnet {
				spec.NICs[0].Subnet = "second"
			}
		})
	}
	return workers
}

// withPodCIDR takes it from the VM's address, which no other has.
func withPodCIDR(o *harness.KubeletOptions) {
	describe := o.Customize
	o.Customize = func(node *corev1.Node) {
		describe(node)
		address := net.ParseIP(harness.Addresses(node, corev1.NodeInternalIP)[0]).To4()
		node.Spec.PodCIDR = fmt.Sprintf("10.%d.%d.0/24", address[2], address[3])
		node.Spec.PodCIDRs = []string{node.Spec.PodCIDR}
	}
}

func (s *stage) startContender(ctx context.Context, who contender) (err error) {
	s.cloud.GrantNetworkRoles()
	s.cloud.SetOperationTime(operationTime)
	s.cloud.SetLimits(fakecloud.Limits{Routes: 2000, Balancers: 100})
	s.cloud.SetRoutes(routeTable)
	if who == ycNode {
		_, err = s.startController(ctx, "--controllers=routes,load-balancers", "--cluster-name=bench", "--route-table-id="+routeTable, "--cluster-cidr=10.0.0.0/12")
	} else {
		_, err = s.startBaseline(ctx, who, "-route-table-id="+routeTable)
	}
	return err
}

func (s *stage) awaitRoutes(ctx context.Context, n int) error {
	return poll(ctx, 10*time.Millisecond, "the routes", func() (bool, error) { return len(s.cloud.Routes(routeTable)) == n, nil })
}

func (s *stage) writesSince(before int, kind string) int {
	return strings.Count(strings.Join(s.cloud.NetworkWrites()[before:], "\n"), " "+kind+" ")
}

// measureRoutes starts its joins once a first Node is routed, which puts their end
// in the middle of upstream's period of 10 s.
func measureRoutes(ctx context.Context, s *stage) ([]row, error) {
	return s.compare(ctx, func(ctx context.Context, s *stage, who contender) ([]row, error) {
		workers := s.addRoutedWorkers(1+scaled(s.bench, 100, 10), 0)
		if err := cmp.Or(s.establish(ctx, workers[:1], noLease, withPodCIDR), s.startContender(ctx, who)); err != nil {
			return nil, err
		}
		if err := s.awaitRoutes(ctx, 1); err != nil {
			return nil, err
		}
		before := len(s.cloud.NetworkWrites())
		_, err := paced(ctx, workers[1:], 40*time.Millisecond, func(ctx context.Context, w *worker) (time.Duration, error) {
			return 0, s.establish(ctx, []*worker{w}, noLease, withPodCIDR)
		})
		lastJoined := time.Now()
		if err := cmp.Or(err, s.awaitRoutes(ctx, len(workers))); err != nil {
			return nil, err
		}
		return []row{
			{measure: fmt.Sprintf("%d Nodes joining at 25 a second: the last joined to all routed", len(workers)-1), ours: span(time.Since(lastJoined)), target: atMost(span(3 * time.Second))},
			{measure: "Writes to the table for them", ours: count(s.writesSince(before, "table")), target: atMost(count(6))},
		}, nil
	})
}

func (s *stage) timeService(ctx context.Context, number int) (time.Duration, error) {
	began := time.Now()
	services := s.cluster.Client.CoreV1().Services(metav1.NamespaceDefault)
	service, err := services.Create(ctx, &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("web-", number)},
		Spec:       corev1.ServiceSpec{Type: corev1.ServiceTypeLoadBalancer, Ports: []corev1.ServicePort{{Port: 80}}},
	}, metav1.CreateOptions{})
	if err != nil {
		return 0, err
	}
	// By a watch, since the client's rate limit would add to a poll.
	changes, err := services.Watch(ctx, metav1.SingleObject(service.ObjectMeta))
	if err != nil {
		return 0, err
	}
	defer changes.Stop()
	for change := range changes.ResultChan() {
		if changed, ok := change.Object.(*corev1.Service); ok && len(changed.Status.LoadBalancer.Ingress) > 0 {
			return time.Since(began), nil
		}
	}
	return 0, errors.New("the watch on a Service ended before it had an address")
}

func (s *stage) countTargets() int {
	targets := 0
	for _, group := range s.cloud.TargetGroups() {
		targets += len(group.GetTargets())
	}
	return targets
}

func (s *stage) awaitTargets(ctx context.Context, n int) error {
	if err := poll(ctx, 100*time.Millisecond, "the targets", func() (bool, error) { return s.countTargets() == n, nil }); err != nil {
		return err
	}
	return s.awaitRoutes(ctx, n)
}

func measureBalancers(ctx context.Context, s *stage) ([]row, error) {
	return s.compare(ctx, func(ctx context.Context, s *stage, who contender) ([]row, error) {
		const inSecondSubnet, timed = 10, 5
		workers := s.addRoutedWorkers(scaled(s.bench, 1000, 30), inSecondSubnet)
		numbers := make([]int, scaled(s.bench, 50, 8))
		for i := range numbers {
			numbers[i] = i
		}
		if err := cmp.Or(s.establish(ctx, workers[1:], noLease, withPodCIDR), s.startContender(ctx, who)); err != nil {
			return nil, err
		}
		if _, err := paced(ctx, numbers[timed:], 150*time.Millisecond, s.timeService); err != nil {
			return nil, err
		}
		if err := s.awaitTargets(ctx, len(workers)-1); err != nil {
			return nil, err
		}
		times, err := paced(ctx, numbers[:timed], 2*operationTime, s.timeService)
		if err != nil {
			return nil, err
		}
		rows := []row{{measure: "Service created to its address, less the operation's 1 s: slowest of 5", ours: span(times.slowest() - operationTime), target: under(span(time.Second))}}

		before := len(s.cloud.NetworkWrites())
		if err := cmp.Or(s.establish(ctx, workers[:1], noLease, withPodCIDR), s.awaitTargets(ctx, len(workers)), sleep(ctx, 5*time.Second)); err != nil {
			return nil, err
		}
		rows = append(rows,
			row{measure: fmt.Sprintf("A Node joins, with %d Services: writes to groups", len(numbers)), ours: count(s.writesSince(before, "group")), target: atMost(count(1))},
			row{measure: "Writes to balancers for it", ours: count(s.writesSince(before, "balancer")), target: none()},
			row{measure: fmt.Sprintf("Targets, of %d Nodes in two subnets of one zone", len(workers)), ours: count(s.countTargets())},
		)

		if who == ycNode {
			// The bench's targets answer no check, and for a minute the controller looks often to be sure of that.
			if err := sleep(ctx, scaled(s.bench, time.Minute, 0)); err != nil {
				return nil, err
			}
		}
		before, calls := len(s.cloud.NetworkWrites()), s.cloud.Calls()
		if err := sleep(ctx, scaled(s.bench, time.Minute, time.Second)); err != nil {
			return nil, err
		}
		rows = append(rows,
			row{measure: "At rest: writes in a minute", ours: count(len(s.cloud.NetworkWrites()) - before), target: none()},
			row{measure: "At rest: reads in a minute", ours: count(s.cloud.Calls() - calls), target: atMost(count(30))},
		)
		if who != ycNode {
			return append(rows, row{}, row{}), nil // These two would measure only the adapter.
		}
		leaving, err := s.measureLeaving(ctx, workers, inSecondSubnet)
		return append(rows, leaving...), err
	})
}

// measureLeaving takes one Node away, and then all those of the second subnet, which empties their group.
func (s *stage) measureLeaving(ctx context.Context, workers []*worker, inSecondSubnet int) ([]row, error) {
	remove := func(ctx context.Context, w *worker) error {
		return s.cluster.Client.CoreV1().Nodes().Delete(ctx, w.name, metav1.DeleteOptions{})
	}
	before, groups := len(s.cloud.NetworkWrites()), len(s.cloud.TargetGroups())
	if err := cmp.Or(remove(ctx, workers[0]), s.awaitTargets(ctx, len(workers)-1), sleep(ctx, 2*operationTime)); err != nil {
		return nil, err
	}
	writes := s.writesSince(before, "group") + s.writesSince(before, "balancer")
	began := time.Now()
	if err := prepare(ctx, workers[len(workers)-inSecondSubnet:], remove); err != nil {
		return nil, err
	}
	err := poll(ctx, 100*time.Millisecond, "an empty group to go", func() (bool, error) { return len(s.cloud.TargetGroups()) < groups, nil })
	return []row{
		{measure: "A Node leaves: writes to groups and balancers", ours: count(writes), target: atMost(count(1))},
		{measure: "A group's last Node deleted to the group detached and deleted", ours: span(time.Since(began))},
	}, err
}
