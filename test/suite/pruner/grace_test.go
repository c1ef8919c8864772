package pruner_test

import (
	"context"
	"strings"
	"sync/atomic"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/yc-node/yc-node/test/fakecloud"
	"github.com/yc-node/yc-node/test/harness"
	. "github.com/yc-node/yc-node/test/suite/support"
	"github.com/yc-node/yc-node/test/suite/support/fleet"
)

var _ = Describe("Rules 4 and 5, the VM stays missing and the kubelet silent", func() {
	BeforeEach(func() { s.AddNodes("witness", 2) })

	It("deletes a Node when its grace period ends, with no wait for NotReady, the Lease's expiry or a listing", func() {
		s.AddNode("gone").Delete()
		var listed atomic.Pointer[time.Time]
		s.Cloud.SetHooks(fakecloud.Hooks{After: func(context.Context, fakecloud.Call) error {
			listed.CompareAndSwap(nil, new(time.Now()))
			return nil
		}})
		s.Run("--interval=1h", "--grace-period=1s")

		Expect(s.WrittenAt("delete", "gone")).To(BeTemporally(">=", listed.Load().Add(time.Second)))
		Expect(s.Cloud.Calls(fakecloud.List)).To(Equal(1))
		Expect(s.Cloud.Calls(fakecloud.Get)).To(Equal(1))
	})

	Describe("a Node that is due, and held back only by the pause,", func() {
		const grace = time.Second
		var (
			proxy  *harness.Proxy
			pruner fleet.Pruner
			due    fleet.Machine
		)

		BeforeEach(func() {
			s.SetPaused(true)
			due, proxy = s.AddNode("due", fleet.NotReady), s.Proxy()
			s.Cloud.SetFaults(fakecloud.Faults{HiddenFromList: []string{due.ID()}, HiddenFromGet: []string{due.ID()}})
			pruner = s.RunBehind(proxy, "--grace-period="+grace.String())
			Eventually(pruner.Warnings("PruningPaused")).Should(BeEquivalentTo(1))
		})

		expectWholeWaitAfter := func(restart func()) {
			GinkgoHelper()
			restarted := time.Now()
			restart()
			s.SetPaused(false)
			Expect(s.WrittenAt("delete", "due")).To(BeTemporally(">=", restarted.Add(grace)))
		}

		DescribeTable("waits all over again after a listing",
			func(faults fakecloud.Faults) {
				s.Cloud.SetFaults(faults)
				Eventually(pruner.Gauge("suspect_nodes")).Should(BeZero())
				expectWholeWaitAfter(func() {
					due.Delete()
					s.Cloud.SetFaults(fakecloud.Faults{})
				})
			},
			Entry("that fails", fakecloud.Faults{Deny: true}),
			Entry("that is not trusted", fakecloud.Faults{Blind: true}),
			Entry("that shows its VM", fakecloud.Faults{}),
		)

		It("waits all over again after one renewal of its Lease", func() {
			expectWholeWaitAfter(func() { Expect(due.Kubelet.Renew(context.Background())).To(Succeed()) })
		})

		It("waits all over again after its Lease could not be read", func() {
			proxy.SetHooks(harness.ProxyHooks{Before: func(_ context.Context, request harness.ProxyRequest) error {
				if strings.Contains(request.Path, corev1.NamespaceNodeLease) {
					return apierrors.NewServiceUnavailable("etcd is away")
				}
				return nil
			}})
			s.ExpectTold("due", "LeaseUnreadable", corev1.NamespaceNodeLease, "etcd is away")
			expectWholeWaitAfter(func() { proxy.SetHooks(harness.ProxyHooks{}) })
		})

		It("waits all over again under a new leader", func() {
			standby := s.Run("--grace-period=" + grace.String())
			Eventually(standby.Ready).Should(Succeed())
			Consistently(standby.Leads, grace).Should(BeFalse())

			Expect(pruner.Stop()).To(Succeed())
			s.SetPaused(false)

			deleted := s.WrittenAt("delete", "due")
			Expect(deleted).To(BeTemporally(">=", Must(s.LeaderLease()).Spec.AcquireTime.Add(grace)))
		})
	})

	It("keeps live kubelets' Nodes, however wrong their clocks, and says once that the name was probably reused", func() {
		skewed := func(by time.Duration) fleet.Trait { return func(o *harness.KubeletOptions) { o.ClockSkew = by } }
		reused := s.AddNode("reused")
		reused.Delete()
		s.AddVM("reused")
		behind := s.AddOrphan("behind", skewed(-time.Hour))
		s.AddOrphan("ahead-and-silent", skewed(time.Hour))
		s.KeepAlive(reused.Kubelet, behind.Kubelet)
		pruner := s.Run()

		s.ExpectGone("ahead-and-silent")
		s.ExpectTold("reused", "KubeletAliveWithoutVM", reused.ID(), "reused the name", "kubectl delete node reused")
		s.ExpectTold("behind", "KubeletAliveWithoutVM")
		s.ExpectKept(pruner, "reused", "behind")
		Eventually(pruner.Warnings("KubeletAliveWithoutVM")).Should(BeEquivalentTo(2))
		Expect(pruner.LogRecords("KubeletAliveWithoutVM")).To(HaveLen(2))

		By("deleting them once they fall silent")
		s.KeepAlive()
		s.ExpectGone("reused", "behind")
		Eventually(pruner.Warnings("KubeletAliveWithoutVM")).Should(BeZero())
	})

	It("says once that a VM is missing, though every other listing fails", func() {
		s.AddOrphan("orphan")
		var listings atomic.Int64
		s.Cloud.SetHooks(fakecloud.Hooks{Before: func(context.Context, fakecloud.Call) error {
			if listings.Add(1)%2 == 0 {
				return status.Error(codes.Unavailable, "Service is unavailable")
			}
			return nil
		}})
		pruner := s.Run("--grace-period=1h")

		pruner.Outlast()
		Expect(pruner.LogRecords("VMMissing")).To(HaveLen(1))
		Expect(pruner.LogRecords("ListingFailed")).To(ContainElement(HaveField("Node", "orphan")))
	})

	It("takes a Node without a Lease as silent only when it is not Ready", func() {
		leaseless := s.AddNode("leaseless", fleet.NoLease)
		leaseless.Delete()
		s.ExpectKept(s.Run(), "leaseless")

		Expect(leaseless.Kubelet.SetReady(context.Background(), false)).To(Succeed())

		s.ExpectGone("leaseless")
	})
})
