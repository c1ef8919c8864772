package features_test

import (
	"net/url"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/yc-node/yc-node/test/harness"
	. "github.com/yc-node/yc-node/test/suite/support"
)

var _ = Describe("An operator is told of", func() {
	It("a new VM's kubelet on an old Node, which gets a taint and nothing else", func() {
		suite.RegisterNode(harness.KubeletOptions{Name: worker, Untainted: true, ProviderID: "yandex://old", BootID: "first"})
		suite.StartAgent(vm, "--boot-id-file="+suite.WriteFile("boot_id", "first\n"))

		suite.ExpectWarning(worker, "ProviderIDMismatch", "yc-node/wrong-vm", "kubectl delete node")
		Expect(node()).To(And(haveTaints("yc-node/wrong-vm:NoSchedule"), HaveAddresses()))
		Eventually(suite.AgentWrites(worker)).Should(Equal([]string{"nodes"}))
	})

	It("--external-subnets that would leave no InternalIP, by a Warning and by doctor", func() {
		launch := harness.Launch{Args: []string{"--external-subnets=10.0.0.0/8", "--no-external-ips"}}
		suite.JoinAgent(vm, launch)

		suite.ExpectWarning(worker, "NoInternalAddress", "--external-subnets")
		Expect(node()).To(HaveAddresses("InternalIP="+vm.Spec().NICs[0].IP, "Hostname="+worker))
		Expect(explain("doctor", launch).Stdout()).To(MatchRegexp(`FAILED +node-ip +NoInternalAddress`))
	})

	It("a certificate that ends within a month, by a metric, a Warning and doctor", func() {
		expiry := time.Now().AddDate(0, 0, 29)
		identity := Must(suite.Cluster.UserUntil(expiry, "yc-node-agent:"+worker, "system:masters"))
		launch := harness.Launch{Kubeconfig: Must(suite.Cluster.Kubeconfig(identity))}
		agent := suite.JoinAgent(vm, launch)

		suite.ExpectWarning(worker, "CertificateExpiring", "yc-node-kubeconfig")
		Expect(agent.Metric("yc_node_agent_client_certificate_expiry_timestamp_seconds")).To(BeEquivalentTo(expiry.Unix()))
		Expect(agent.Stop()).To(Succeed())
		Expect(explain("doctor", launch).Stdout()).To(MatchRegexp(`WARNING +certificate`))
	})

	It("a mistyped variable, with the nearest name", func() {
		agent := suite.JoinAgent(vm, harness.Launch{Env: []string{"YC_NODE_DRYRUN=true"}})
		Expect(agent.Logs()).To(MatchRegexp(`WARN.*YC_NODE_DRYRUN.*YC_NODE_DRY_RUN`))
	})
})

var _ = It("A start-up taint in k8s-node-boot-taints stays off once a CNI has lifted it", func() {
	vm.SetAttribute("k8s-node-boot-taints", "cni.example.com/not-ready=true:NoExecute")
	suite.JoinAgent(vm, harness.Launch{})
	Expect(node()).To(HaveTaint("cni.example.com/not-ready"))

	suite.UpdateNode(worker, func(n *corev1.Node) { n.Spec.Taints = nil })
	vm.SetAttribute(labelsKey, "later=yes")
	Eventually(node).Should(And(HaveLabel("later", "yes"), haveTaints()))
})

var _ = DescribeTable("--local-api-server", func(localIsUp bool) {
	live, dead := Must(url.Parse(suite.Cluster.URL)).Host, Must(suite.Cluster.FreeAddress())
	args := []string{"--api-server=" + dead, "--local-api-server=" + live}
	if !localIsUp {
		args = []string{"--api-server=" + live, "--local-api-server=" + dead}
	}
	suite.JoinAgent(vm, harness.Launch{Args: args})
}, Entry("serves a control-plane VM that cannot reach its own load balancer", true), Entry("does not hinder a worker", false))
