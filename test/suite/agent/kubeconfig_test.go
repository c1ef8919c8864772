package agent_test

import (
	"os"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/yc-node/yc-node/test/harness"
	. "github.com/yc-node/yc-node/test/suite/support"
)

var _ = Describe("A kubeconfig that is replaced", func() {
	goodKubeconfig := func() string { return Must(suite.Cluster.Kubeconfig(Must(suite.Cluster.AgentIdentity(worker)))) }

	It("rescues an agent whose credential had no rights, with no restart", func() {
		register()
		vm := workerVM()
		agent := suite.LaunchAgent(vm, harness.Launch{Kubeconfig: suite.KubeconfigWithoutRights()})
		Eventually(agent.Logs).Should(ContainSubstring("forbidden"))
		Expect(agent.Healthy()).To(Succeed())
		Expect(agent.Ready()).NotTo(Succeed())

		Expect(os.Rename(goodKubeconfig(), agent.Kubeconfig)).To(Succeed())
		Eventually(suite.Node(worker)).Should(BeInitialized())
		expectFollowed(vm)
	})

	It("moves its watch and its writes to the new address", func() {
		vm, old := workerVM(), proxyForWorker()
		agent := suite.JoinAgent(vm, harness.Launch{Kubeconfig: old.Kubeconfig})
		watches := suite.Requests(harness.RequestFilter{UserAgent: harness.AgentName, OpenOnly: true})
		Eventually(watches).Should(HaveLen(1))

		Expect(os.Rename(goodKubeconfig(), agent.Kubeconfig)).To(Succeed())
		Eventually(suite.Requests(harness.RequestFilter{UserAgent: harness.AgentName, Verb: "watch"}), beforeAnIdleTurn).
			Should(HaveExactElements(HaveField("Open", false), HaveField("Open", true)))
		expectFollowed(vm)
		Expect(old.Requests(harness.ProxyRequest.IsNodeWrite)).To(HaveLen(2))
	})

	It("by a broken one leaves the last good one in force, and is not quoted", func() {
		vm := workerVM()
		agent := suite.JoinAgent(vm, harness.Launch{})
		Expect(os.WriteFile(agent.Kubeconfig, []byte("users: {token: do-not-show"), 0o600)).To(Succeed())
		Eventually(agent.Logs).Should(ContainSubstring("the last good one stays in use"))
		expectFollowed(vm)
		Expect(agent.Logs()).NotTo(ContainSubstring("do-not-show"))
	})
})
