package prunercmd_test

import (
	"fmt"
	"net/http"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/yc-node/yc-node/test/fakecloud"
	"github.com/yc-node/yc-node/test/harness"
	. "github.com/yc-node/yc-node/test/suite/support"
	"github.com/yc-node/yc-node/test/suite/support/fleet"
)

var _ = Describe("Leader election", func() {
	setHolder := func(holder string) {
		GinkgoHelper()
		s.Kubectl("patch", "lease", "--namespace=kube-system", harness.PrunerName, "--type=merge",
			"--patch", fmt.Sprintf(`{"spec":{"holderIdentity":%q,"leaseDurationSeconds":3600}}`, holder))
	}

	BeforeEach(func() { s.AddNode("witness") })

	It("lets one of two pruners act, and hands over on SIGTERM by releasing the Lease", func() {
		leader := s.Run()
		Eventually(leader.Leads).Should(BeTrue())
		first := *Must(s.LeaderLease()).Spec.HolderIdentity
		proxy := s.Proxy()
		standby := s.RunBehind(proxy)
		Eventually(standby.Ready).Should(Succeed())

		s.AddOrphan("first")
		s.ExpectGone("first")
		Expect(standby.Leads()).To(BeFalse())
		Expect(standby.Gauge("cloud_calls_total")()).To(BeZero())
		Expect(proxy.Requests(func(r harness.ProxyRequest) bool { return r.Method != http.MethodGet })).To(BeEmpty())

		Expect(leader.Stop()).To(Succeed())
		Expect(leader.ExitCode()).To(BeZero())
		Expect(s.LeaderLease()).NotTo(HaveField("Spec.HolderIdentity", HaveValue(Equal(first))))

		s.AddOrphan("second")
		s.ExpectTold("second", "NodeDeleted")
		Expect(standby.LogRecords("NodeDeleted")).To(ConsistOf(HaveField("Node", "second")))
	})

	It("stops a leader whose Lease is taken, until it is free again", func() {
		pruner := s.Run()
		Eventually(pruner.Leads).Should(BeTrue())

		setHolder("another")
		Eventually(pruner.Leads).Should(BeFalse())
		s.AddOrphan("orphan")
		s.AddNode("stopped", fleet.Unlabeled).SetStatus(fakecloud.Stopped)

		Consistently(s.NodeWrites, 3*fleet.Grace).Should(BeEmpty())
		Expect(s.LeaderLease()).To(HaveField("Spec.HolderIdentity", HaveValue(Equal("another"))))
		Expect(pruner.Ready()).To(Succeed())

		setHolder("")
		Eventually(s.NodeWrites).Should(ContainElements("delete orphan", "patch stopped"))
	})

	It("starts the grace period again in a pruner that is elected a second time", func() {
		s.SetPaused(true)
		s.AddOrphan("orphan")
		pruner := s.Run()
		s.ExpectTold("orphan", "PruningPaused")

		setHolder("another")
		Eventually(pruner.Leads).Should(BeFalse())
		s.SetPaused(false)
		setHolder("")

		deleted := s.WrittenAt("delete", "orphan")
		Expect(deleted.Sub(Must(s.LeaderLease()).Spec.AcquireTime.Time)).To(BeNumerically(">=", fleet.Grace))
	})

	It("does not release another's Lease on exit", func() {
		pruner := s.Run()
		Eventually(pruner.Leads).Should(BeTrue())
		setHolder("another")

		Expect(pruner.Stop()).To(Succeed())

		Expect(s.LeaderLease()).To(HaveField("Spec.HolderIdentity", HaveValue(Equal("another"))))
	})

	It("keeps the Lease in the pod's namespace", func() {
		pruner := s.Launch(withEnv("POD_NAMESPACE=kube-public"))

		Eventually(pruner.Leads).Should(BeTrue())
		Eventually(s.Requests(harness.RequestFilter{Verb: "create", Resource: "leases"})).Should(ConsistOf(HaveField("Namespace", "kube-public")))
	})

	It("can be turned off", func() {
		s.AddOrphan("orphan")
		s.Run("--leader-elect=false")

		s.ExpectGone("orphan")
		_, err := s.LeaderLease()
		Expect(err).To(MatchError(apierrors.IsNotFound, "NotFound"))
	})
})

var _ = Describe("--dry-run", func() {
	It("says once what it would do and writes nothing, not even a Lease, alone or beside a live pruner", func() {
		s.AddNode("witness", fleet.Unlabeled)
		s.AddNode("stopped", fleet.NotReady).SetStatus(fakecloud.Stopped)
		s.AddOrphan("orphan")
		s.AddOrphan("unparsable", fleet.ProviderID("yandex://a/b"))
		proxy := s.Proxy()
		dryRun := s.RunBehind(proxy, "--dry-run", "--out-of-service-after=500ms")

		Eventually(dryRun.LogRecords).WithArguments("NodeDeleted").ShouldNot(BeEmpty())
		dryRun.Outlast()
		for _, change := range []string{"NodeDeleted", "ShutdownTaintAdded", "OutOfServiceTaintAdded", "NodeLabeled"} {
			Expect(dryRun.LogRecords(change)).To(ConsistOf(HaveField("Message", HavePrefix("Dry run"))), change)
		}
		Expect(dryRun.LogRecords("ProviderIDInvalid")).To(HaveLen(1))

		s.Run()
		s.ExpectGone("orphan")
		Eventually(dryRun.Gauge("nodes")).Should(BeEquivalentTo(3))
		Expect(dryRun.Stop()).To(Succeed())
		Expect(proxy.Requests(nil)).To(HaveEach(HaveField("Method", http.MethodGet)))
	})
})
