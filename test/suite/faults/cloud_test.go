package faults_test

import (
	"context"
	"sync/atomic"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/yc-node/yc-node/test/fakecloud"
	"github.com/yc-node/yc-node/test/suite/support/fleet"
)

var _ = Describe("A cloud at fault", func() {
	var (
		pruner *watchedPruner
		gone   fleet.Machine
	)

	BeforeEach(func() {
		s.AddNodes("witness", 2)
		// No Lease or readiness speaks for this one: only the cloud can keep it.
		s.AddNode("unwell", fleet.NotReady)
		gone = s.AddNode("gone", fleet.NotReady)
		pruner = startWatched()
	})

	DescribeTable("costs no Node, is named once, and is outlived",
		func(faults fakecloud.Faults, warning string, says ...string) {
			s.Cloud.SetFaults(faults)
			Eventually(pruner.Gauge("listing_believable")).Should(BeZero())
			gone.Delete()

			s.ExpectTold("gone", warning, says...)
			pruner.Outlast()
			Expect(pruner.nodeWrites()).To(BeEmpty())
			Expect(s.Events("gone", "")()).To(HaveLen(1))
			Expect(pruner.Healthy()).To(Succeed())

			s.Cloud.SetFaults(fakecloud.Faults{})
			s.ExpectGone("gone")
			pruner.expectRecovered("DELETE gone")
			Expect(pruner.Gauge("warnings")()).To(BeZero())
		},
		Entry("when it denies access", fakecloud.Faults{Deny: true}, "ListingFailed", "PermissionDenied", "compute.auditor"),
		Entry("when it fails on a later page", fakecloud.Faults{PageSize: 2, FailPage: 2}, "ListingFailed", "Unavailable"),
		Entry("when it is down", fakecloud.Faults{Down: true}, "ListingFailed", "--endpoint"),
		Entry("when it says NotFound for everything", fakecloud.Faults{Blind: true}, "ListingEmpty", "compute.auditor"),
		Entry("when its page tokens loop", fakecloud.Faults{PageSize: 2, LoopPages: true}, "ListingFailed", "page tokens"),
	)

	It("is given up on when it hangs", func() {
		calls := s.Cloud.Calls()
		s.Cloud.SetFaults(fakecloud.Faults{Hang: true})
		Eventually(s.Cloud.Calls).Should(BeNumerically(">", calls+1), "one call has timed out, and another hangs")
		gone.Delete()

		s.ExpectTold("unwell", "ListingFailed", "DeadlineExceeded: no reply in time")
		Expect(pruner.Healthy()).To(Succeed())
		Expect(pruner.nodeWrites()).To(BeEmpty())

		s.Cloud.SetFaults(fakecloud.Faults{})
		s.ExpectGone("gone")
		pruner.expectRecovered("DELETE gone")
	})

	It("may expire the IAM token in the middle of every listing", func() {
		var secondPages atomic.Int64
		s.Cloud.SetFaults(fakecloud.Faults{PageSize: 2})
		s.Cloud.SetHooks(fakecloud.Hooks{Before: func(_ context.Context, call fakecloud.Call) error {
			// Every other call for this page is the second try.
			if call.Page == 2 && secondPages.Add(1)%2 == 1 {
				s.Cloud.ExpireTokens()
			}
			return nil
		}})
		gone.Delete()

		s.ExpectGone("gone")
		Eventually(s.Cloud.RejectedTokens).Should(BeNumerically(">=", 10))
		pruner.expectRecovered("DELETE gone")
		Expect(pruner.Gauge("events_total", "type=Warning")()).To(BeZero())
	})
})
