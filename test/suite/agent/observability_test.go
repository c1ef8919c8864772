package agent_test

import (
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/yc-node/yc-node/test/fakecloud"
	"github.com/yc-node/yc-node/test/harness"
	. "github.com/yc-node/yc-node/test/suite/support"
)

var _ = Describe("What the agent tells", Ordered, func() {
	var (
		vm    *fakecloud.VM
		agent *harness.Program
	)

	It("is that it is alive and ready, before its Node exists", func() {
		vm = workerVM()
		agent = suite.StartAgent(vm)
		Eventually(agent.Ready).Should(Succeed())
		Expect(agent.Get("/readyz")).To(ContainSubstring("--node-name"))
		Expect(agent.Healthy()).To(Succeed())
		_, err := agent.Get("/debug/pprof/")
		Expect(err).To(MatchError(ContainSubstring("404")))
	})

	It("includes every series from the start, so that an alert sees the first rise", func() {
		Expect(agent.Metric("yc_node_agent_build_info", "version=test")).To(Equal(1.0))
		Expect(agent.Metric("yc_node_agent_metadata_up")).To(Equal(1.0))
		Expect(agent.Metric("yc_node_agent_node_initialized")).To(BeZero())
		Expect(agent.Metric("yc_node_agent_api_writes_total", "result=error")).To(BeZero())
		Expect(agent.Metric("yc_node_agent_events_total", "type=Warning", "reason=ProviderIDMismatch")).To(BeZero())
		Expect(agent.Metric("yc_node_agent_warnings", "reason=WritesUndone")).To(BeZero())
	})

	DescribeTable("is an Event, a log line and a count, under one reason",
		func(cause func(), reason, kind, level string) {
			cause()
			Eventually(suite.Events(worker, reason)).Should(ConsistOf(HaveField("Type", kind)))
			Eventually(func() []harness.LogRecord { return agent.LogRecords(reason) }).Should(ConsistOf(And(
				HaveField("Level", level), HaveField("Node", worker), HaveField("Message", Must(suite.Messages(worker, reason)())[0]))))
			Expect(agent.Metric("yc_node_agent_events_total", "type="+kind, "reason="+reason)).To(Equal(1.0))
		},
		Entry("for a new Node", register, "NodeInitialized", "Normal", "INFO"),
		Entry("for a new address", func() { vm.SetPublicIP(publicIP) }, "AddressesUpdated", "Normal", "INFO"),
		Entry("for a new label", func() { vm.SetAttribute("k8s-node-labels", "team=search") }, "NodeUpdated", "Normal", "INFO"),
		Entry("for trouble", func() { vm.SetMetadataFault(fakecloud.MetadataFault{Status: 500}) }, "MetadataUnavailable", "Warning", "WARN"),
	)

	It("shows in kubectl describe", func() {
		Expect(suite.Kubectl("describe", "node", worker)).To(MatchRegexp(`Warning +MetadataUnavailable .* yc-node-agent`))
	})

	It("is JSON on stderr and nothing else", func() {
		Expect(agent.Metric("yc_node_agent_api_writes_total", "result=ok")).To(Equal(4.0))
		Expect(agent.Stop()).To(Succeed())
		Expect(agent.LogRecords("")).To(HaveLen(strings.Count(agent.Logs(), "\n")))
		Expect(agent.Stdout()).To(BeEmpty())
	})

	It("is Warnings alone at --log-level=warn", func() {
		agent = suite.StartAgent(vm, "--log-level=warn")
		Eventually(agent.Logs).Should(ContainSubstring("MetadataUnavailable"))
		Expect(agent.LogRecords("")).To(HaveEach(HaveField("Level", "WARN")))
	})
})
