package deploy_test

import (
	"net/http"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/yc-node/yc-node/test/fakecloud"
	"github.com/yc-node/yc-node/test/harness"
	. "github.com/yc-node/yc-node/test/suite/support"
)

// No two specs open the same key, so the policy of an earlier one cannot help or hinder.
var _ = Describe("An agent under the policy", func() {
	const name = "worker"
	var vm *fakecloud.VM

	BeforeEach(func() { vm = suite.AddVM(name) })

	join := func() pod {
		GinkgoHelper()
		Expect(suite.Cluster.ForgetRequests()).To(Succeed())
		p := agentPodOn(name)
		p.startAgent(vm)
		suite.StartKubelet(harness.KubeletOptions{Name: name})
		return p
	}
	forbidden := suite.Requests(harness.RequestFilter{UserAgent: harness.AgentName, Code: http.StatusForbidden})

	It("applies the chart's config with no further setting, and lifts its boot taints", func() {
		install(`
agent:
  config:
    labels: {node-role.kubernetes.io/ingress: "", release: "1.10", spot: "true"}
    annotations: {cluster-autoscaler.kubernetes.io/scale-down-disabled: "true"}
    taints: [{key: node-role.kubernetes.io/edge, value: "010", effect: NoSchedule}]
    bootTaints: [{key: yc-node/booting, effect: NoSchedule}, {key: example.com/booting, effect: NoSchedule}]
    gates: {nics: true}`)
		awaitOpen("example.com/booting")
		join()
		Eventually(suite.Node(name)).Should(And(
			BeInitialized(),
			HaveLabel("node-role.kubernetes.io/ingress", ""), HaveLabel("release", "1.10"), HaveLabel("spot", "true"),
			HaveAnnotation("cluster-autoscaler.kubernetes.io/scale-down-disabled", "true"),
			HaveField("Spec.Taints", ContainElement(HaveField("Value", "010"))),
			HaveTaint("yc-node/booting"), HaveTaint("example.com/booting"),
			HaveCondition("yc-node/GatesWaiting", corev1.ConditionTrue),
		))

		By("describing a NIC that this machine does have")
		vm.Update(func(s *fakecloud.Spec) { s.NICs[0].IP, s.NICs[0].MAC = "127.0.0.1", "" })
		Eventually(suite.Node(name)).Should(And(
			HaveField("Spec.Taints", ConsistOf(HaveField("Key", "node-role.kubernetes.io/edge"))),
			HaveCondition("yc-node/GatesWaiting", corev1.ConditionFalse),
		))
		Expect(forbidden()).To(BeEmpty())
	})

	It("follows an upgrade of the config in the same pod", func() {
		install(`agent: {config: {labels: {team: search, old: "yes"}, taints: [{key: tier, value: a, effect: NoSchedule}]}}`)
		awaitOpen("tier")
		p := join()
		Eventually(suite.Node(name)).Should(And(BeInitialized(), HaveLabel("old", "yes")))

		generation := func() string {
			return suite.Kubectl("-n", namespace, "get", "daemonset", harness.AgentName, "-o=jsonpath={.metadata.generation}")
		}
		before := generation()
		install(`agent: {config: {labels: {team: ads}, taints: [{key: tier, value: b, effect: NoSchedule}, {key: more, effect: NoSchedule}]}}`)
		awaitOpen("more")
		Expect(generation()).To(Equal(before), "the upgrade would restart every agent")
		p.syncVolumes()
		Eventually(suite.Node(name)).Should(And(
			HaveLabel("team", "ads"), HaveField("Labels", Not(HaveKey("old"))),
			HaveField("Spec.Taints", ConsistOf(HaveField("Value", "b"), HaveField("Key", "more"))),
		))
	})

	It("announces a termination, and takes it back", func() {
		install("")
		join()
		vm.Update(func(s *fakecloud.Spec) { s.Maintenance = fakecloud.Terminate })
		Eventually(suite.Node(name)).Should(And(BeInitialized(), HaveTaint("yc-node/maintenance"), HaveCondition("yc-node/Maintenance", corev1.ConditionTrue)))
		vm.Update(func(s *fakecloud.Spec) { s.Maintenance = fakecloud.NoMaintenance })
		Eventually(suite.Node(name)).Should(And(Not(HaveTaint("yc-node/maintenance")), HaveCondition("yc-node/Maintenance", corev1.ConditionFalse)))
		Expect(forbidden()).To(BeEmpty())
	})

	It("keeps a taint that it may not remove, says which value to set, and goes on", func() {
		install("")
		vm.SetAttribute("k8s-node-taints", "gpu=a100:NoSchedule")
		join()
		Eventually(suite.Node(name)).Should(And(BeInitialized(), HaveTaint("gpu")))

		vm.Update(func(s *fakecloud.Spec) {
			s.Attributes["k8s-node-taints"], s.Attributes["k8s-node-labels"] = "spot:NoSchedule", "team=ads"
		})
		Eventually(suite.Messages(name, "RemovalRefused")).Should(ContainElement(And(ContainSubstring("gpu"), ContainSubstring("allowedKeys"))))
		Eventually(suite.Node(name)).Should(And(HaveLabel("team", "ads"), HaveTaint("spot"), HaveTaint("gpu")))
	})

	It("removes a taint that has left the config, once allowedKeys lists it", func() {
		install(`agent: {config: {taints: [{key: retired, effect: NoSchedule}]}}`)
		p := join()
		Eventually(suite.Node(name)).Should(And(BeInitialized(), HaveTaint("retired")))

		install(`allowedKeys: [retired, upgraded]`)
		awaitOpen("upgraded")
		p.syncVolumes()
		Eventually(suite.Node(name)).ShouldNot(HaveTaint("retired"))
	})

	Context("when its own flag opens more than the policy does", func() {
		BeforeEach(func() { install(`agent: {extraArgs: [--allowed-keys=closed.k8s.io/]}`) })

		It("skips a refused label, and initializes the Node", func() {
			vm.SetAttribute("k8s-node-labels", "closed.k8s.io/label=a,team=search")
			join()
			Eventually(suite.Node(name)).Should(And(BeInitialized(), HaveLabel("team", "search"), HaveField("Labels", Not(HaveKey("closed.k8s.io/label")))))
			Eventually(suite.Messages(name, "DeclarationSkipped")).Should(ContainElement(ContainSubstring("closed.k8s.io/label")))
			Expect(forbidden()).NotTo(BeEmpty())
		})

		It("keeps the Node uninitialized while a declared taint is refused", func() {
			vm.SetAttribute("k8s-node-taints", "closed.k8s.io/taint=a:NoSchedule")
			join()
			Eventually(suite.Messages(name, "TaintNotApplied")).Should(ContainElement(ContainSubstring("closed.k8s.io/taint")))
			Consistently(suite.Node(name)).Should(HaveTaint(harness.UninitializedTaint))
			Expect(forbidden()).NotTo(BeEmpty())

			vm.SetAttribute("k8s-node-taints", "")
			Eventually(suite.Node(name)).Should(BeInitialized())
		})
	})
})
