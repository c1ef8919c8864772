package agent_test

import (
	"context"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/yc-node/yc-node/test/harness"
	. "github.com/yc-node/yc-node/test/suite/support"
)

var _ = Describe("The kubelet's --node-ip", func() {
	const addTunnel = "link add name wg0 type veth peer name wg0-peer"

	DescribeTable("goes first, and alone of its type",
		func(nodeIP string, addresses ...string) {
			vm := threeNICVM()
			// The host has none of the addresses in metadata.
			network := suite.StartNetwork(vm, addTunnel, "address add 100.64.0.7/24 dev wg0", "address add fd00::7/64 dev wg0 nodad")
			suite.RegisterNode(harness.KubeletOptions{Name: worker, NodeIP: nodeIP})
			suite.LaunchAgent(vm, harness.Launch{Network: network})
			Eventually(suite.Node(worker)).Should(And(BeInitialized(), HaveAddresses(append(addresses, hostname)...)))
		},
		Entry("a later NIC's", "10.5.0.7", "InternalIP=10.5.0.7", external),
		Entry("the public one", publicIP, external, "InternalIP=10.9.0.7", "InternalIP=10.1.0.7", "InternalIP=10.5.0.7"),
		Entry("one that only the host has", "100.64.0.7", "InternalIP=100.64.0.7", external),
		Entry("a dual-stack pair", "10.1.0.7,fd00::7", "InternalIP=10.1.0.7", "InternalIP=fd00::7", external),
		Entry("a pair with IPv6 first, spelled out", "FD00:0:0::7, 10.1.0.7", "InternalIP=fd00::7", "InternalIP=10.1.0.7", external),
	)

	DescribeTable("keeps the Node tainted, and is named in a Warning",
		func(nodeIP, named string) {
			vm := workerVM()
			suite.RegisterNode(harness.KubeletOptions{Name: worker, NodeIP: nodeIP})
			suite.LaunchAgent(vm, harness.Launch{Network: suite.StartNetwork(vm)})
			suite.ExpectWarning(worker, "NodeIPNotFound", "--node-ip", named)
			Expect(suite.Node(worker)()).To(beUntouched())

			By("correcting the flag")
			suite.UpdateNode(worker, func(node *corev1.Node) { node.Annotations[harness.NodeIPAnnotation] = "10.128.0.7" })
			Eventually(suite.Node(worker)).Should(And(BeInitialized(), HaveAddresses(internal, hostname)))
		},
		Entry("when half of a pair is nowhere", "10.128.0.7,fd00::9", "fd00::9"),
		Entry("when it is no address", "eth0", "eth0"),
	)

	It("is awaited until the host brings it up, and is not dropped when it goes down", func(ctx context.Context) {
		vm := workerVM()
		network := suite.StartNetwork(vm)
		suite.RegisterNode(harness.KubeletOptions{Name: worker, NodeIP: "100.64.0.7"})
		agent := suite.LaunchAgent(vm, harness.Launch{Network: network})
		suite.ExpectWarning(worker, "NodeIPNotFound", "100.64.0.7")
		Expect(suite.Node(worker)()).To(beUntouched())

		Expect(network.IP(ctx, addTunnel)).To(Succeed())
		Expect(network.IP(ctx, "address add 100.64.0.7/24 dev wg0")).To(Succeed())
		Eventually(suite.Node(worker), beforeAnIdleTurn).Should(And(BeInitialized(), HaveAddresses("InternalIP=100.64.0.7", hostname)))
		Eventually(suite.AgentWarnings(agent, "NodeIPNotFound")).Should(BeZero())

		Expect(network.IP(ctx, "link delete wg0")).To(Succeed())
		Eventually(suite.AgentWarnings(agent, "NodeIPNotFound"), beforeAnIdleTurn).Should(Equal(1.0))
		Expect(suite.Node(worker)()).To(And(BeInitialized(), HaveAddresses("InternalIP=100.64.0.7", hostname)))
	})
})
