package prunercmd_test

import (
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"

	"github.com/yc-node/yc-node/test/fakecloud"
	"github.com/yc-node/yc-node/test/harness"
	"github.com/yc-node/yc-node/test/suite/support/fleet"
)

var _ = Describe("The daemon", func() {
	It("is alive but not ready until it has the Nodes, and stays both while the cloud is down", func() {
		s.AddNode("witness")
		proxy := s.Proxy()
		proxy.Partition()
		s.Cloud.SetFaults(fakecloud.Faults{Down: true})
		pruner := s.RunBehind(proxy)

		Eventually(pruner.Ready).Should(MatchError(fleet.Say("503", "listing Nodes")))
		Expect(pruner.Healthy()).To(Succeed())

		proxy.Heal()

		s.ExpectTold("witness", "ListingFailed")
		Expect(pruner.Ready()).To(Succeed())
		Expect(pruner.Healthy()).To(Succeed())
	})

	It("exports its state, with no series for a Node, and logs JSON", func() {
		s.AddNode("node-witness")
		s.AddOrphan("node-protected", fleet.Protected)
		s.AddOrphan("node-orphan")
		pruner := s.Run("--log-level=debug")
		s.ExpectTold("node-orphan", "NodeDeleted")

		for series, want := range map[[2]string]int{
			{"build_info", "version=test"}:                              1,
			{"listing_believable", "folder=" + fakecloud.DefaultFolder}: 1,
			{"cloud_calls_total", "code=NotFound"}:                      1,
			{"api_writes_total", "result=ok"}:                           1,
			{"events_total", "reason=VMMissing"}:                        1,
			{"events_total", "reason=ListingFailed"}:                    0,
			{"warnings", "reason=BudgetExhausted"}:                      0,
		} {
			Eventually(pruner.Gauge(series[0], series[1])).Should(BeEquivalentTo(want), "%s", series)
		}
		for name, want := range map[string]int{"leader": 1, "nodes": 2, "suspect_nodes": 1, "uninitialized_nodes": 0, "paused": 0} {
			Eventually(pruner.Gauge(name)).Should(BeEquivalentTo(want), name)
		}
		Expect(pruner.Get("/metrics")).NotTo(ContainSubstring("node-"))
		Expect(pruner.Stop()).To(Succeed())
		Expect(pruner.LogRecords("")).To(HaveLen(strings.Count(pruner.Logs(), "\n")))
		Expect(pruner.Logs()).To(ContainSubstring("--grace-period under 25s"))
	})

	It("runs with no listener, logs text, and finds the API server at --api-server", func() {
		s.AddNode("witness")
		s.AddOrphan("orphan")
		proxy := s.Proxy()
		pruner := s.Run("--listen-address=", "--log-format=text", "--api-server="+strings.TrimPrefix(proxy.URL, "https://"))

		Eventually(pruner.Logs).Should(ContainSubstring("reason=NodeDeleted node=orphan"))
		Expect(proxy.Requests(harness.ProxyRequest.IsNodeWrite)).To(HaveLen(1))
	})

	It("tells systemd that it is ready, what it does, that it lives and that it stops", func() {
		socket, notices := s.ListenAsSystemd()
		pruner := s.Launch(withEnv(socket, "WATCHDOG_USEC=1500000"))

		Eventually(notices).Should(gbytes.Say(`READY=1;STATUS=leading`))
		Eventually(notices).Should(gbytes.Say(`(?m)^WATCHDOG=1\n`))
		Eventually(notices).Should(gbytes.Say(`(?m)^WATCHDOG=1\n`))
		Expect(pruner.Stop()).To(Succeed())
		Eventually(notices).Should(gbytes.Say(`(?m)^STOPPING=1\n`))
	})

	DescribeTable("exits cleanly on SIGTERM, with no Warning,",
		func(reach func() fleet.Pruner) {
			s.AddNode("witness")
			pruner := reach()

			Expect(pruner.Stop()).To(Succeed())

			Expect(pruner.ExitCode()).To(BeZero())
			Expect(s.Events("", "")()).NotTo(ContainElement(HaveField("Type", "Warning")))
		},
		Entry("in a listing that hangs", func() fleet.Pruner {
			s.Cloud.SetFaults(fakecloud.Faults{Hang: true})
			pruner := s.Run()
			Eventually(s.Cloud.Calls).ShouldNot(BeZero())
			return pruner
		}),
		Entry("with the API server out of reach", func() fleet.Pruner {
			proxy := s.Proxy()
			pruner := s.RunBehind(proxy)
			pruner.AwaitDecisions(1)
			proxy.Partition()
			return pruner
		}),
	)
})
