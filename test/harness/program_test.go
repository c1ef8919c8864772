package harness_test

import (
	"context"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/yc-node/yc-node/test/fakecloud"
	"github.com/yc-node/yc-node/test/harness"
	. "github.com/yc-node/yc-node/test/suite/support"
)

var _ = Describe("A running program", func() {
	It("shows its health, metrics, log and exit code", func(ctx context.Context) {
		agent := suite.StartAgent(suite.AddVM("worker"))
		Expect(agent.WaitReady(ctx)).To(Succeed())
		Expect(agent.Healthy()).To(Succeed())

		suite.StartKubelet(harness.KubeletOptions{Name: "worker"})

		Eventually(Metric(agent, "yc_node_agent_events_total", "reason=NodeInitialized")).Should(Equal(1.0))
		Expect(agent.Metric("yc_node_agent_events_total", "reason=Unheard")).Error().To(HaveOccurred())
		Eventually(agent.LogRecords).WithArguments("NodeInitialized").Should(ConsistOf(HaveField("Node", "worker")))
		Expect(agent.Stop()).To(Succeed())
		Expect(agent.ExitCode()).To(BeZero())
	})

	It("finds a cloud that serves TLS through the SDK's discovery", func() {
		suite.UseCloud(fakecloud.Options{TLS: true})

		suite.StartPruner()

		Eventually(suite.Cloud.Calls).WithArguments(fakecloud.List).ShouldNot(BeZero())
		Expect(suite.Cloud.Calls(fakecloud.Discover)).NotTo(BeZero())
	})
})
