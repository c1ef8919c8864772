package network_test

import (
	"context"
	"sync"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	vpcpb "github.com/yandex-cloud/go-genproto/yandex/cloud/vpc/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/yc-node/yc-node/test/fakecloud"
	"github.com/yc-node/yc-node/test/harness"
	. "github.com/yc-node/yc-node/test/suite/support"
)

func beRouted() OmegaMatcher {
	return HaveCondition(corev1.NodeNetworkUnavailable, corev1.ConditionFalse)
}
func beNotRouted() OmegaMatcher {
	return HaveCondition(corev1.NodeNetworkUnavailable, corev1.ConditionTrue)
}

var _ = Describe("Routes", func() {
	It("follow Nodes with one write for each change, and none at rest", func() {
		first, second := addNode(1), addNode(2)
		oneWrite := Equal([]string{"Update table pods: static_routes"})
		Expect(writesOf(func() { start() })).To(oneWrite)
		Expect(nextHops()).To(Equal(map[string]string{"10.244.1.0/24": ip(first), "10.244.2.0/24": ip(second)}))
		Eventually(suite.Node("worker-1")).Should(beRouted())
		Expect(suite.Cloud.Routes(table)[3].GetLabels()).To(Equal(map[string]string{"yc-node-cluster": "prod", uidLabel: clusterUID(), nodeLabel: "worker-1"}))

		Expect(writesOf(func() { first.Update(func(s *fakecloud.Spec) { s.NICs[0].IP = "10.128.9.9" }) })).To(oneWrite)
		Expect(writesOf(func() { suite.DeleteNode("worker-2") })).To(oneWrite)
		By("repairing drift")
		Expect(writesOf(func() { suite.Cloud.SetRoutes(table, suite.Cloud.Routes(table)[:3]...) })).To(oneWrite)
		Expect(nextHops()).To(Equal(map[string]string{"10.244.1.0/24": "10.128.9.9"}))
	})

	It("adopt what is right, leave what is wrong, and let no bad Node stop another", func() {
		first, _, third := addNode(1), addNode(2), addNode(3)
		addRoutes(fakecloud.Route("10.244.1.0/24", ip(first)), fakecloud.Route("10.244.2.0/24", "10.9.9.9"), fakecloud.Route("10.244.3.0/24", "10.9.9.9", nodeLabel, "old"))
		suite.AddMachine(fakecloud.Spec{Name: "x-overlapping"}, withCIDR("10.244.0.0/22"))
		suite.AddMachine(fakecloud.Spec{Name: "x-outside"}, withCIDR("10.128.0.0/24"))
		suite.AddMachine(fakecloud.Spec{Name: "foreign"}, withCIDR("10.244.7.0/24"), func(o *harness.KubeletOptions) { o.ProviderID = "aws:///i-1" })
		gone, _ := suite.AddMachine(fakecloud.Spec{Name: "gone"}, withCIDR("10.244.8.0/24"))
		gone.Delete()
		dotted, _ := suite.AddMachine(fakecloud.Spec{Name: "vm"}, withCIDR("10.244.9.0/24"), func(o *harness.KubeletOptions) { o.Name = "vm.ru-central1.internal" })
		start()

		Eventually(nextHops).Should(Equal(map[string]string{"10.244.1.0/24": ip(first), "10.244.2.0/24": "10.9.9.9", "10.244.3.0/24": ip(third), "10.244.9.0/24": ip(dotted)}))
		Expect(suite.Cloud.Routes(table)[3].GetLabels()).To(HaveKey("yc-node-cluster"))
		for node, words := range map[string]string{"worker-2": "not labeled as this cluster's", "x-overlapping": "overlaps", "x-outside": "outside --cluster-cidr", "gone": "is not in the listing"} {
			Eventually(suite.Messages(node, "RouteFailed")).Should(ContainElement(ContainSubstring(words)))
		}
		Eventually(suite.Node("worker-2")).Should(beNotRouted())
		Expect(suite.Node("foreign")()).NotTo(Or(beRouted(), beNotRouted()))
		Expect(suite.Node("gone")()).NotTo(Or(beRouted(), beNotRouted()))
	})

	It("fill the quota, and give a freed place to the next Node", func() {
		suite.Cloud.SetLimits(fakecloud.Limits{Routes: 6})
		for n := range 7 {
			addNode(n)
		}
		start()
		Eventually(nextHops).Should(HaveLen(3))
		Eventually(suite.Messages("worker-6", "RouteFailed")).Should(ContainElement(ContainSubstring("quota")))
		suite.DeleteNode("worker-0")
		Eventually(nextHops).Should(And(HaveLen(3), HaveKey("10.244.3.0/24")))
	})

	It("stay through a mistyped --vm-selector and a listing that fails", func() {
		vm := addNode(1)
		addRoutes(fakecloud.Route("10.244.1.0/24", ip(vm), nodeLabel, "worker-1"))
		start("--vm-selector=cluster=typo")
		suite.AwaitListings(3)
		suite.Cloud.SetFaults(fakecloud.Faults{FailPage: 1})
		suite.AwaitListings(3)
		addRoutes(fakecloud.Route("10.244.2.0/24", "10.9.9.9", nodeLabel, "gone"))
		suite.AwaitListings(5)
		Expect(suite.Cloud.NetworkWrites()).To(BeEmpty())
	})

	It("keep a route that someone adds between the reading and the write", func() {
		addNode(1)
		var once sync.Once
		suite.Cloud.SetHooks(fakecloud.Hooks{Before: func(_ context.Context, call fakecloud.Call) error {
			if call.Method == vpcpb.RouteTableService_ListOperations_FullMethodName {
				once.Do(func() { addRoutes(fakecloud.Route("192.168.0.0/24", "10.9.9.9")) })
			}
			return nil
		}})
		start()
		Eventually(nextHops).Should(HaveKey("10.244.1.0/24"))
		Expect(nextHops()).To(HaveKey("192.168.0.0/24"))
	})
})
