package systemd_test

import (
	"context"
	"net/http"
	"os"
	"regexp"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/yc-node/yc-node/test/fakecloud"
	"github.com/yc-node/yc-node/test/harness"
	"github.com/yc-node/yc-node/test/suite/support"
)

func addControlPlaneVM() *fakecloud.VM {
	return suite.Cloud.AddVM(fakecloud.Spec{Name: "control-1", ServiceAccount: fakecloud.DefaultAccount})
}

// addAbandonedNode leaves a Node whose VM is gone.
func addAbandonedNode(name string) {
	GinkgoHelper()
	vm, kubelet := suite.AddWorker(name)
	kubelet.Stop()
	Expect(kubelet.SetReady(context.Background(), false)).To(Succeed())
	vm.Delete()
}

var _ = Describe("The services, run from the deb's contents with the units' commands", func() {
	var m machine
	BeforeEach(func() { m = newMachine() })

	It("initialize one Node and prune another, with certificates that the cluster signed", func() {
		startSigner()
		m.issueForAgent("worker-1")
		m.issueForPruner()
		vm := suite.AddVM("worker-1")
		agent, pruner := m.startAgent(vm), m.startPruner(addControlPlaneVM())

		By("letting a kubelet that is ordered after the agent start")
		Eventually(agent.told).Should(ContainSubstring("READY=1"))
		suite.StartKubelet(harness.KubeletOptions{Name: "worker-1"})
		Eventually(suite.Node("worker-1")).Should(And(support.BeInitialized(), HaveField("Spec.ProviderID", vm.ProviderID())))

		addAbandonedNode("worker-2")
		Eventually(suite.NodeNames()).Should(ConsistOf("worker-1"))
		Eventually(suite.Events("worker-1", "NodeInitialized")).ShouldNot(BeEmpty())
		Eventually(suite.Events("worker-2", "NodeDeleted")).ShouldNot(BeEmpty())

		By("keeping systemd informed to the end")
		for _, s := range []service{agent, pruner} {
			Eventually(s.told).Should(And(ContainSubstring("READY=1"), ContainSubstring("STATUS="), ContainSubstring("WATCHDOG=1")))
			Expect(s.Stop()).To(Succeed())
			Expect(s.ExitCode()).To(BeZero())
			Eventually(s.told).Should(ContainSubstring("STOPPING=1"))
		}

		By("making every request as the certificates' users, and none that is forbidden")
		Expect(suite.Requests(harness.RequestFilter{UserAgent: harness.AgentName})()).To(HaveEach(HaveField("User", "yc-node-agent:worker-1")))
		Expect(suite.Requests(harness.RequestFilter{UserAgent: harness.PrunerName})()).To(HaveEach(HaveField("User", "yc-node-pruner")))
		Expect(suite.Requests(harness.RequestFilter{UserAgent: "yc-node-", Code: http.StatusForbidden})()).To(BeEmpty())
	})

	It("finish starting while the API server is down, since it may be waiting for the kubelet", func() {
		startSigner()
		m.issueForAgent("worker-1")
		m.issueForPruner()
		suite.Cluster.StopAPIServer()

		agent, pruner := m.startAgent(suite.AddVM("worker-1")), m.startPruner(addControlPlaneVM())

		Eventually(agent.told).Should(ContainSubstring("READY=1"))
		Eventually(pruner.told).Should(ContainSubstring("READY=1"))
	})

	It("say which file is missing when they are started before their kubeconfigs are there", func() {
		agent, pruner := m.startAgent(suite.AddVM("worker-1")), m.startPruner(addControlPlaneVM())

		Expect(support.Finished(agent.Program).Logs()).To(ContainSubstring(agentKubeconfig))
		Expect(support.Finished(pruner.Program).Logs()).To(ContainSubstring(prunerKubeconfig))
	})

	It("apply the example in agent.yaml once it is uncommented", func() {
		startSigner()
		m.issueForAgent("worker-1")
		m.startAgent(suite.AddVM("worker-1"))
		suite.StartKubelet(harness.KubeletOptions{Name: "worker-1"})
		Eventually(suite.Node("worker-1")).Should(support.BeInitialized())

		config := m.path("/etc/yc-node/agent.yaml")
		writeFile(config, regexp.MustCompile(`(?m)^#(\S|  )`).ReplaceAllString(readFile(config), "$1"))

		Eventually(suite.Node("worker-1")).Should(And(support.HaveLabel("example.com/pool", "batch"), support.HaveTaint("dedicated")))
	})

	It("take up a cloud key that is put beside the pruner's kubeconfig", func() {
		startSigner()
		m.issueForPruner()
		suite.AddWorker("worker-1")
		addAbandonedNode("worker-2")
		pruner := m.startPruner(suite.AddVM("no-service-account"))
		Eventually(pruner.Logs).Should(ContainSubstring("ListingFailed"))

		writeFile(m.path("/etc/yc-node/pruner/service-account-json"), string(support.Must(suite.Cloud.IssueKey(fakecloud.DefaultAccount)).JSON))

		Eventually(suite.NodeNames()).Should(ConsistOf("worker-1"))
	})

	It("cannot initialize a Node with another node's certificate", func() {
		startSigner()
		m.issueForAgent("worker-2")
		m.startAgent(suite.AddVM("worker-1"))
		suite.StartKubelet(harness.KubeletOptions{Name: "worker-1"})

		Eventually(suite.Requests(harness.RequestFilter{User: "yc-node-agent:worker-2", Verb: "patch", Code: http.StatusForbidden})).ShouldNot(BeEmpty())
		Consistently(suite.Node("worker-1")).Should(And(support.HaveTaint(harness.UninitializedTaint), HaveField("Status.Addresses", BeEmpty())))
	})

	Describe("renewal", func() {
		It("moves a working agent to the new certificate", func() {
			startSigner()
			// Under another name, so that the audit log tells the two apart.
			old := support.Must(suite.Cluster.User("old-certificate", "system:masters"))
			writeFile(m.path(agentKubeconfig), readFile(support.Must(suite.Cluster.Kubeconfig(old))))
			vm := suite.AddVM("worker-1")
			agent := m.startAgent(vm)
			suite.StartKubelet(harness.KubeletOptions{Name: "worker-1"})
			Eventually(suite.Node("worker-1")).Should(support.BeInitialized())

			output(m.kubeconfigCommand("agent", "worker-1"))
			Expect(os.Rename(m.path("/worker-1.kubeconfig"), m.path(agentKubeconfig))).To(Succeed())
			Eventually(agent.Logs).Should(ContainSubstring("reloaded the kubeconfig"))
			vm.SetPublicIP("203.0.113.7")

			Eventually(suite.Node("worker-1")).Should(HaveField("Status.Addresses", ContainElement(HaveField("Address", "203.0.113.7"))))
			Eventually(suite.Requests(harness.RequestFilter{User: "yc-node-agent:worker-1", Resource: "nodes/status", Code: http.StatusOK})).ShouldNot(BeEmpty())
		})

		It("revives both services, with no restart, after their certificates have run out", func() {
			signer := startSigner("--cluster-signing-duration=3s")
			m.issueForAgent("worker-1")
			m.issueForPruner()
			signer.Kill()
			for _, kubeconfig := range []string{agentKubeconfig, prunerKubeconfig} {
				Eventually(kubectlAs).WithArguments(m.path(kubeconfig), "get", "--raw=/api").Should(MatchError(ContainSubstring("logged in")))
			}
			m.startAgent(suite.AddVM("worker-1"))
			m.startPruner(addControlPlaneVM())
			suite.StartKubelet(harness.KubeletOptions{Name: "worker-1"})
			addAbandonedNode("worker-2")
			for _, program := range []string{harness.AgentName, harness.PrunerName} {
				Eventually(suite.Requests(harness.RequestFilter{UserAgent: program, Code: http.StatusUnauthorized})).ShouldNot(BeEmpty())
			}

			startSigner()
			m.issueForAgent("worker-1")
			m.issueForPruner()

			Eventually(suite.Node("worker-1"), "2m").Should(support.BeInitialized())
			Eventually(suite.NodeNames(), "2m").Should(ConsistOf("worker-1"))
		})
	})
})
