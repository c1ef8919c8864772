package faults_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/yc-node/yc-node/test/fakecloud"
	"github.com/yc-node/yc-node/test/harness"
	. "github.com/yc-node/yc-node/test/suite/support"
	"github.com/yc-node/yc-node/test/suite/support/fleet"
)

var _ = Describe("An API server at fault", func() {
	throttled := func(context.Context) error { return apierrors.NewTooManyRequests("too many requests", 1) }
	var gone, stopped fleet.Machine

	BeforeEach(func() {
		s.AddNode("witness")
		gone, stopped = s.AddNode("gone", fleet.NotReady), s.AddNode("stopped", fleet.NotReady)
	})

	It("may restart and forget its history while Nodes change behind the watch", func(ctx context.Context) {
		spared := s.AddNode("spared", fleet.NotReady)
		pruner := startWatched()
		nodeLists := func() int {
			return len(pruner.proxy.Requests(func(r harness.ProxyRequest) bool { return r.Path == "/api/v1/nodes" && !r.IsWatch() }))
		}
		listed := nodeLists()

		// The watch stays away until the history that it would resume from is gone.
		pruner.before(harness.ProxyRequest.IsWatch, func(context.Context) error { return errors.New("cut") })
		pruner.proxy.Partition()
		pruner.proxy.Heal()
		s.UpdateNode("spared", func(node *corev1.Node) { node.Annotations["yc-node/protect"] = "" })
		s.DeleteNode("gone")
		s.AddOrphan("unseen")
		Expect(s.Cluster.CompactEtcd(ctx)).To(Succeed())
		s.Cluster.StopAPIServer()
		stopped.SetStatus(fakecloud.Stopped)
		Eventually(pruner.nodeWrites).Should(ContainElement("PATCH stopped"))
		Expect(pruner.Healthy()).To(Succeed())
		Expect(s.Cluster.StartAPIServer(ctx)).To(Succeed())
		pruner.proxy.SetHooks(harness.ProxyHooks{})

		s.ExpectGone("unseen")
		Expect(nodeLists()).To(BeNumerically(">", listed))
		Eventually(s.Node("stopped")).Should(HaveTaint(harness.ShutdownTaint))
		Eventually(pruner.Gauge("nodes")).Should(BeEquivalentTo(3))
		spared.Delete()
		s.ExpectKept(pruner.Pruner, "spared")
		pruner.expectRecovered("DELETE unseen", "PATCH stopped")
	})

	It("may answer everything with 429 for a while", func() {
		pruner := startWatched()
		var refused atomic.Int64
		pruner.before(func(harness.ProxyRequest) bool { return true }, func(ctx context.Context) error {
			refused.Add(1)
			return throttled(ctx)
		})
		gone.Delete()
		stopped.SetStatus(fakecloud.Stopped)
		Eventually(refused.Load).Should(BeNumerically(">=", 6))
		Expect(pruner.Healthy()).To(Succeed())

		pruner.proxy.SetHooks(harness.ProxyHooks{})

		s.ExpectGone("gone")
		Eventually(s.Node("stopped")).Should(HaveTaint(harness.ShutdownTaint))
		s.ExpectTold("gone", "NodeDeleted")
		pruner.expectRecovered("DELETE gone", "PATCH stopped")
	})

	It("may answer a deletion with 429, which spends no budget and is tried again on new evidence", func() {
		pruner := startWatched("--max-deletions=1")
		pruner.before(isDeletion, atMost(2, throttled))
		gone.Delete()

		Eventually(s.Events("gone", "")).Should(ContainElement(HaveField("Reason", BeElementOf("NodeDeleted", "BudgetExhausted"))))
		Expect(s.Events("gone", "BudgetExhausted")()).To(BeEmpty())
		Expect(s.Cloud.Calls(fakecloud.Get)).To(Equal(3))
		Expect(pruner.Gauge("api_writes_total", "result=error")()).To(BeEquivalentTo(2))
		pruner.expectRecovered("DELETE gone")
	})

	It("may refuse writes, which is said once and tried ever more seldom", func() {
		pruner := startWatched()
		pruner.before(harness.ProxyRequest.IsNodeWrite, func(context.Context) error {
			return apierrors.NewForbidden(corev1.Resource("nodes"), "", errors.New("a webhook says no"))
		})
		gone.Delete()
		stopped.SetStatus(fakecloud.Stopped)

		s.ExpectTold("gone", "WriteFailed", "a webhook says no", "doctor")
		s.ExpectTold("stopped", "WriteFailed")
		pruner.Outlast()
		Expect(s.Events("", "WriteFailed")()).To(HaveLen(2))
		pruner.proxy.SetHooks(harness.ProxyHooks{})

		s.ExpectGone("gone")
		Eventually(s.Node("stopped")).Should(HaveTaint(harness.ShutdownTaint))
		pruner.expectRecovered("DELETE gone", "PATCH stopped")
	})

	It("may let another controller write first, again and again, and neither's taints are lost", func() {
		pruner := startWatched()
		var theirs atomic.Int64
		taintFirst := func(name string) func(context.Context) error {
			return atMost(3, func(ctx context.Context) error {
				taint := corev1.Taint{Key: fmt.Sprint("theirs-", theirs.Add(1)), Effect: corev1.TaintEffectNoSchedule}
				return s.Cluster.UpdateNode(ctx, name, func(node *corev1.Node) { node.Spec.Taints = append(node.Spec.Taints, taint) })
			})
		}

		pruner.before(isPatch, taintFirst("stopped"))
		stopped.SetStatus(fakecloud.Stopped)
		Eventually(s.Node("stopped")).Should(HaveTaint(harness.ShutdownTaint))
		Expect(s.Node("stopped")()).To(And(HaveTaint("theirs-1"), HaveTaint("theirs-2"), HaveTaint("theirs-3")))

		pruner.before(isDeletion, taintFirst("gone"))
		gone.Delete()
		s.ExpectGone("gone")

		pruner.expectRecovered("DELETE gone", "PATCH stopped")
		Expect(pruner.Gauge("api_writes_total", "result=conflict")()).To(BeEquivalentTo(6))
		Expect(pruner.Gauge("events_total", "type=Warning")()).To(BeZero())
	})

	It("may lose the reply to a deletion, which still counts against the budget", func() {
		pruner := startWatched("--max-deletions=1")
		pruner.proxy.SetHooks(harness.ProxyHooks{After: func(_ context.Context, request harness.ProxyRequest) error {
			if isDeletion(request) {
				return errors.New("cut")
			}
			return nil
		}})
		gone.Delete()
		s.ExpectGone("gone")

		stopped.Delete()

		s.ExpectTold("stopped", "BudgetExhausted")
		pruner.expectRecovered("DELETE gone")
	})

	It("may hang on a label write, which delays no deletion", func() {
		pruner := startWatched()
		var hanging, hangingAtDeletion atomic.Int64
		released := make(chan struct{})
		pruner.proxy.SetHooks(harness.ProxyHooks{Before: func(ctx context.Context, request harness.ProxyRequest) error {
			if isDeletion(request) {
				hangingAtDeletion.Store(hanging.Load())
			} else if isPatch(request) {
				hanging.Add(1)
				defer hanging.Add(-1)
				select {
				case <-released:
				case <-ctx.Done():
				}
			}
			return ctx.Err()
		}})
		s.AddNode("new", fleet.Unlabeled)
		Eventually(hanging.Load).Should(BeEquivalentTo(1))

		gone.Delete()

		s.ExpectGone("gone")
		Expect(hangingAtDeletion.Load()).To(BeEquivalentTo(1))
		close(released)
		Eventually(s.Node("new")).Should(HaveLabel(harness.PreemptibleLabel, "false"))
		pruner.expectRecovered("DELETE gone", "PATCH new")
	})
})
