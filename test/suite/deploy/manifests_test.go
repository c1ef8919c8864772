package deploy_test

import (
	"os"
	"path/filepath"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/yc-node/yc-node/test/harness"
	. "github.com/yc-node/yc-node/test/suite/support"
)

func manifestPath(name string) string { return filepath.Join(inRepository("deploy/manifests"), name) }

var _ = Describe("The plain manifests", func() {
	apply := func(name string) {
		GinkgoHelper()
		uninstall()
		suite.Kubectl("apply", "--validate=strict", "-f", manifestPath(name))
		DeferCleanup(func() { suite.Kubectl("delete", "--wait=false", "-f", manifestPath(name)) })
		awaitPolicy()
	}

	DescribeTable("start with the policy",
		func(name string, hasRBAC, hasPods bool) {
			kinds := parseManifest(string(Must(os.ReadFile(manifestPath(name))))).kinds()
			Expect(kinds[:4]).To(HaveEach(HavePrefix("ValidatingAdmissionPolicy")))
			Expect(ContainElement(ContainSubstring("Role")).Match(kinds)).To(Equal(hasRBAC))
			Expect(ContainElements("DaemonSet", "Deployment").Match(kinds)).To(Equal(hasPods))
		},
		Entry("with RBAC", "yc-node.yaml", true, true),
		Entry("without RBAC", "yc-node-no-rbac.yaml", false, true),
		Entry("for systemd", "yc-node-systemd.yaml", true, false),
	)

	It("initialize a Node, once kubectl has set the addresses", func() {
		apply("yc-node.yaml")
		suite.Kubectl("-n", namespace, "set", "env", "daemonset/yc-node-agent", "YC_NODE_API_SERVER="+suite.Cluster.URL)
		vm, agentPod := suite.AddVM("worker"), agentPodOn("worker")
		launch := agentPod.launch("")
		launch.Args = append(launch.Args, "--listen-address=127.0.0.1:"+freePort())
		suite.LaunchAgent(vm, launch)

		suite.StartKubelet(harness.KubeletOptions{Name: "worker"})
		Eventually(suite.Node("worker")).Should(BeInitialized())
	})

	It("give certificates the rights of both programs, for systemd", func() {
		apply("yc-node-systemd.yaml")
		vm := suite.AddVM("worker")
		suite.LaunchAgent(vm, harness.Launch{Kubeconfig: Must(suite.Cluster.Kubeconfig(certificateOf("worker")))})
		suite.StartKubelet(harness.KubeletOptions{Name: "worker"})
		Eventually(suite.Node("worker")).Should(BeInitialized())

		suite.LaunchPruner(harness.Launch{Kubeconfig: Must(suite.Cluster.Kubeconfig(Must(suite.Cluster.User(harness.PrunerName))))})
		Eventually(suite.Events("worker", "NodeLabeled")).ShouldNot(BeEmpty())
	})
})
