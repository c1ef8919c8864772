package pruner_test

import (
	"context"
	"errors"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/yc-node/yc-node/test/fakecloud"
	"github.com/yc-node/yc-node/test/harness"
	. "github.com/yc-node/yc-node/test/suite/support"
	"github.com/yc-node/yc-node/test/suite/support/fleet"
)

var _ = Describe("Rule 7, the budget allows it", func() {
	DescribeTable("deletes no more in a minute than",
		func(orphans, deleted int, args ...string) {
			s.AddNode("witness")
			s.AddOrphans(orphans)
			pruner := s.Run(args...)

			Eventually(pruner.Gauge("events_total", "reason=NodeDeleted")).Should(BeEquivalentTo(deleted))
			Eventually(pruner.Warnings("BudgetExhausted")).Should(BeEquivalentTo(orphans - deleted))
			s.ExpectTold("", "BudgetExhausted", "--max-deletions")
			pruner.Outlast()
			Expect(s.NodeNames()()).To(HaveLen(1 + orphans - deleted))
			Expect(s.Cloud.Calls(fakecloud.Get)).To(Equal(deleted), "a Node that must wait costs no lookup")
		},
		Entry("10, in a small cluster", 12, 10),
		Entry("--max-deletions", 3, 2, "--max-deletions=2"),
		Entry("none, with --max-deletions=0", 1, 0, "--max-deletions=0"),
	)

	It("lets a tenth of a large cluster go in a minute", func() {
		s.AddNodes("witness", 130, fleet.NoLease)
		s.AddOrphans(20)
		pruner := s.Run()

		Eventually(pruner.Warnings("BudgetExhausted")).Should(BeNumerically(">", 0))
		pruner.Outlast()
		// A tenth of 150 Nodes, or of the fewer that are left.
		Expect(len(Must(s.NodeWrites()))).To(BeNumerically("~", 14, 1))
	})

	It("asks once for a Node that a finalizer holds", func() {
		s.AddNode("witness")
		s.AddOrphan("held")
		s.UpdateNode("held", func(node *corev1.Node) { node.Finalizers = []string{"example.com/hold"} })
		pruner := s.Run()

		s.ExpectTold("held", "NodeDeleted")
		pruner.Outlast()
		Expect(s.NodeWrites()).To(ConsistOf("delete held"))
	})
})

var _ = Describe("The pause", func() {
	It("holds deletions and out-of-service taints from one kubectl command to the next, and nothing else", func() {
		s.AddNode("witness")
		gone, stopped := s.AddNode("gone", fleet.NotReady), s.AddNode("stopped", fleet.NotReady)
		pruner := s.Run(outOfServiceSoon)
		pruner.AwaitDecisions(1)

		s.Kubectl("annotate", "namespace", "kube-system", "yc-node/pause=true")
		gone.Delete()
		stopped.SetStatus(fakecloud.Stopped)

		s.ExpectTold("gone", "PruningPaused", "kubectl annotate namespace kube-system yc-node/pause-")
		s.ExpectTold("stopped", "PruningPaused")
		s.ExpectKept(pruner, "gone")
		Expect(s.Node("stopped")()).To(And(HaveTaint(harness.ShutdownTaint), Not(HaveTaint(corev1.TaintNodeOutOfService))))
		Expect(pruner.Gauge("paused")()).To(BeEquivalentTo(1))

		s.Kubectl("annotate", "namespace", "kube-system", "yc-node/pause-")

		s.ExpectGone("gone")
		Eventually(s.Node("stopped")).Should(HaveTaint(corev1.TaintNodeOutOfService))
		Eventually(pruner.Gauge("paused")).Should(BeZero())
	})

	It("holds a deletion that is already at its lookup", func() {
		s.AddNode("witness")
		s.AddOrphan("orphan")
		s.Cloud.SetHooks(fakecloud.Hooks{After: func(ctx context.Context, call fakecloud.Call) error {
			if call.Method == fakecloud.Get {
				return s.Cluster.SetPaused(ctx, true)
			}
			return nil
		}})
		s.Run()

		s.ExpectTold("orphan", "PruningPaused")
		Expect(s.NodeWrites()).To(BeEmpty())
	})

	It("counts as on while it cannot be read", func() {
		s.AddNode("witness")
		s.AddOrphan("orphan")
		proxy := s.Proxy()
		proxy.SetHooks(harness.ProxyHooks{Before: func(_ context.Context, request harness.ProxyRequest) error {
			if request.Path == "/api/v1/namespaces/kube-system" {
				return apierrors.NewForbidden(corev1.Resource("namespaces"), metav1.NamespaceSystem, errors.New("no such right"))
			}
			return nil
		}})
		s.RunBehind(proxy)

		s.ExpectTold("orphan", "PruningPaused", "cannot tell", "kube-system")
		Expect(s.NodeWrites()).To(BeEmpty())
	})
})
