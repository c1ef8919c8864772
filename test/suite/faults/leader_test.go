package faults_test

import (
	"context"
	"syscall"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/yc-node/yc-node/test/fakecloud"
	"github.com/yc-node/yc-node/test/harness"
	. "github.com/yc-node/yc-node/test/suite/support"
	"github.com/yc-node/yc-node/test/suite/support/fleet"
)

var _ = Describe("A leader that is frozen past its Lease", func() {
	It("writes nothing when it thaws under a successor, and can lead again", func() {
		s.AddNode("witness")
		due, stopped := s.AddNode("due", fleet.NotReady), s.AddNode("stopped", fleet.NotReady)
		frozen := startWatched()
		// The successor deletes nothing, so that the Node is still there for a stale verdict.
		successor := s.Run("--max-deletions=0")
		Eventually(successor.Ready).Should(Succeed())

		By("freezing the leader in the lookup just before a deletion")
		freeze := atMost(1, func(context.Context) error { return frozen.Signal(syscall.SIGSTOP) })
		s.Cloud.SetHooks(fakecloud.Hooks{Before: func(ctx context.Context, call fakecloud.Call) error {
			if call.Method == fakecloud.Get {
				return freeze(ctx)
			}
			return nil
		}})
		due.Delete()
		Eventually(successor.Leads).Should(BeTrue())
		holder := Must(s.LeaderLease()).Spec.HolderIdentity

		By("thawing it with a write to make, which the successor is kept from")
		Eventually(successor.Warnings("BudgetExhausted")).Should(BeEquivalentTo(1))
		Expect(successor.Signal(syscall.SIGSTOP)).To(Succeed())
		stopped.SetStatus(fakecloud.Stopped)
		Expect(frozen.Signal(syscall.SIGCONT)).To(Succeed())
		Eventually(frozen.Leads).Should(BeFalse())
		Expect(successor.Signal(syscall.SIGCONT)).To(Succeed())

		Eventually(s.Node("stopped")).Should(HaveTaint(harness.ShutdownTaint))
		s.ExpectKept(successor, "due")
		Expect(frozen.nodeWrites()).To(BeEmpty())
		Expect(s.LeaderLease()).To(HaveField("Spec.HolderIdentity", Equal(holder)))

		Expect(successor.Stop()).To(Succeed())
		s.ExpectGone("due")
		frozen.expectRecovered("DELETE due")
	})
})
