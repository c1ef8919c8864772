package faults_test

import (
	"context"
	"sync/atomic"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/yc-node/yc-node/test/fakecloud"
	. "github.com/yc-node/yc-node/test/suite/support"
	"github.com/yc-node/yc-node/test/suite/support/fleet"
)

var _ = Describe("A Node about to be deleted", func() {
	var (
		pruner *watchedPruner
		old    fleet.Machine
		// back is set once a kubelet runs, which from then on keeps renewing its Lease.
		back atomic.Bool
	)

	BeforeEach(func() {
		s.AddNodes("witness", 2)
		old = s.AddNode("worker", fleet.NotReady)
		back.Store(false)
		pruner = startWatched()
	})

	// These are the two last moments. Each makes something happen once, and then lets the VM go.
	heartbeat := func(ctx context.Context, _ fakecloud.Call) error {
		if back.Load() {
			return old.Kubelet.Renew(ctx)
		}
		return nil
	}
	inTheLookup := func(happen func(context.Context) error) {
		happen = atMost(1, happen)
		s.Cloud.SetHooks(fakecloud.Hooks{Before: heartbeat, After: func(ctx context.Context, call fakecloud.Call) error {
			if call.Method == fakecloud.Get {
				return happen(ctx)
			}
			return nil
		}})
		old.Delete()
	}
	afterTheLastLeaseRead := func(happen func(context.Context) error) {
		s.Cloud.SetHooks(fakecloud.Hooks{Before: heartbeat})
		pruner.before(isDeletion, atMost(1, happen))
		old.Delete()
	}
	type moment = func(happen func(context.Context) error)

	DescribeTable("is kept when a new kubelet adopts it",
		func(at moment, writes ...string) {
			uid := Must(s.Node("worker")()).UID
			at(func(ctx context.Context) error {
				defer back.Store(true)
				_, err := s.Cluster.StartKubelet(ctx, fleet.NodeOn(s.AddVM("worker")))
				return err
			})

			s.ExpectTold("worker", "KubeletAliveWithoutVM", old.ID())
			pruner.Outlast()
			Expect(s.Node("worker")()).To(HaveField("UID", uid))
			pruner.expectRecovered(writes...)
			Expect(pruner.nodeWrites()).To(HaveLen(len(writes)))
		},
		Entry("in the lookup", inTheLookup),
		Entry("after the last read of its Lease", afterTheLastLeaseRead, "DELETE worker"),
	)

	DescribeTable("does not take with it a Node registered again under its name",
		func(at moment) {
			successor := make(chan *fakecloud.VM, 1)
			at(func(ctx context.Context) error {
				vm := s.AddVM("worker")
				defer func() { successor <- vm }()
				if err := s.Cluster.Client.CoreV1().Nodes().Delete(ctx, "worker", metav1.DeleteOptions{}); err != nil {
					return err
				}
				// It has yet to renew the Lease, so only the preconditions can save it.
				_, err := s.Cluster.StartKubelet(ctx, fleet.NodeOn(vm, fleet.NoLease))
				return err
			})

			var vm *fakecloud.VM
			Eventually(successor).Should(Receive(&vm))
			pruner.Outlast()
			Expect(s.Node("worker")()).To(HaveField("Spec.ProviderID", vm.ProviderID()))
			Expect(s.Events("worker", "NodeDeleted")()).To(BeEmpty())
			Expect(pruner.Gauge("api_writes_total", "result=conflict")()).To(BeEquivalentTo(1))
			Expect(pruner.Gauge("suspect_nodes")()).To(BeZero())
			pruner.expectRecovered("DELETE worker")
		},
		Entry("in the lookup", inTheLookup),
		Entry("after the last read of its Lease", afterTheLastLeaseRead),
	)

	It("is kept when only its Lease stirs, in the lookup", func() {
		inTheLookup(func(ctx context.Context) error {
			back.Store(true)
			return old.Kubelet.Renew(ctx)
		})

		s.ExpectTold("worker", "KubeletAliveWithoutVM")
		pruner.expectRecovered()
	})

	It("is kept when an operator protects it after the last read of its Lease", func() {
		afterTheLastLeaseRead(func(ctx context.Context) error {
			return s.Cluster.UpdateNode(ctx, "worker", func(node *corev1.Node) { node.Annotations["yc-node/protect"] = "" })
		})

		Eventually(pruner.Gauge("api_writes_total", "result=conflict")).Should(BeEquivalentTo(1))
		s.ExpectKept(pruner.Pruner, "worker")
		pruner.expectRecovered("DELETE worker")
	})
})
