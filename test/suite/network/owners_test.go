package network_test

import (
	"maps"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	lbpb "github.com/yandex-cloud/go-genproto/yandex/cloud/loadbalancer/v1"
	"google.golang.org/protobuf/proto"

	"github.com/yc-node/yc-node/test/fakecloud"
	. "github.com/yc-node/yc-node/test/suite/support"
)

const otherUID = "99999999-0000-0000-0000-000000000000"

// relabel changes the labels of what addDeckhouses has left.
func relabel(ofAll, ofBalancer map[string]string) {
	group, balancer, route := proto.CloneOf(ourGroups()[0]), proto.CloneOf(ourBalancers()[0]), proto.CloneOf(suite.Cloud.Routes(table)[3])
	group.Name, group.Labels = "yc-node-6754af9632a2-1", ofAll
	balancer.Labels = ofBalancer
	maps.Copy(balancer.Labels, ofAll)
	maps.Copy(route.Labels, ofAll)
	suite.Cloud.PutTargetGroup(group)
	suite.Cloud.PutBalancer(balancer)
	suite.Cloud.SetRoutes(table, append(suite.Cloud.Routes(table)[:3:3], route)...)
}

// addTwin leaves what a second cluster named prod has made for its one VM.
func addTwin(labels map[string]string) []proto.Message {
	vm := suite.Cloud.AddVM(fakecloud.Spec{Name: "twin"})
	route := fakecloud.Route("10.244.1.0/24", ip(vm), nodeLabel, "worker-1")
	maps.Copy(route.Labels, labels)
	addRoutes(route)
	group := suite.Cloud.PutTargetGroup(&lbpb.TargetGroup{Name: "yc-node-6754af9632a2-1", Labels: labels, Targets: []*lbpb.Target{vm.Target()}})
	attached := &lbpb.AttachedTargetGroup{TargetGroupId: group.GetId(), HealthChecks: []*lbpb.HealthCheck{{Name: "theirs"}}}
	balancer := &lbpb.NetworkLoadBalancer{Name: "twin", Labels: map[string]string{"yc-node-service": "twin"}, AttachedTargetGroups: []*lbpb.AttachedTargetGroup{attached}}
	maps.Copy(balancer.Labels, labels)
	return []proto.Message{route, group, suite.Cloud.PutBalancer(balancer)}
}

var _ = Describe("Clusters of one name", func() {
	It("carry on what the second release labeled, by adding the UID and nothing else", func() {
		service := addDeckhouses(addNode(1))
		relabel(map[string]string{"yc-node-cluster": "prod"}, map[string]string{"yc-node-service": string(service.UID)})
		stop := keepRequesting("203.0.113.7:80")
		Expect(writesOf(func() { start() })).To(ConsistOf(MatchRegexp("group.*: labels$"), MatchRegexp("balancer.*: labels$"), HavePrefix("Update table")))
		stop()
		Expect([]map[string]string{ourGroups()[0].GetLabels(), ourBalancers()[0].GetLabels(), suite.Cloud.Routes(table)[3].GetLabels()}).To(
			HaveEach(And(HaveKeyWithValue(uidLabel, clusterUID()), HaveKeyWithValue("yc-node-cluster", "prod"))))
	})

	DescribeTable("leave each other alone", func(labels map[string]string, uid string) {
		others = append(others, addTwin(labels)...)
		addNode(1)
		addNode(2)
		addService("web", nil)
		controller := start()
		keepRequesting(awaitAddress("web") + ":80")()
		Eventually(suite.Node("worker-2")).Should(beRouted())
		Eventually(suite.Messages("worker-1", "RouteFailed")).Should(ContainElement(ContainSubstring("another cluster's")))
		Eventually(Warnings(controller, "ClusterNameShared")).Should(Equal(2.0))
		Expect(run("plan").Stdout()).To(ContainSubstring("--take-over-from=" + uid))
	},
		Entry("by their UIDs", map[string]string{"yc-node-cluster": "prod", uidLabel: otherUID}, otherUID),
		Entry("by their VMs, where the other has written no UID", map[string]string{"yc-node-cluster": "prod"}, "unknown"),
	)

	It("leave a route with no UID alone, where nothing shows that it is ours", func() {
		toAnotherFolder := fakecloud.Route("10.244.9.0/24", "10.9.0.9", nodeLabel, "theirs", "yc-node-cluster", "prod")
		addRoutes(toAnotherFolder)
		others = append(others, toAnotherFolder)
		addNode(1)
		controller := start()
		Eventually(suite.Node("worker-1")).Should(beRouted())
		Eventually(Warnings(controller, "ClusterNameShared")).Should(Equal(1.0))
	})

	DescribeTable("hand over after a rebuild, when the operator says so", func(labels map[string]string, uid string) {
		addTwin(labels)
		vm := addNode(1)
		addService("web", nil)
		controller := start("--take-over-from=" + uid)
		keepRequesting(awaitAddress("web") + ":80")()
		Eventually(nextHops).Should(Equal(map[string]string{"10.244.1.0/24": ip(vm)}))
		Eventually(targets).Should(ConsistOf(ip(vm)))
		Eventually(ourBalancers).Should(And(HaveLen(2), HaveEach(HaveField("Labels", HaveKeyWithValue(uidLabel, clusterUID())))))
		Expect(ourBalancers()[0].GetAttachedTargetGroups()).To(BeEmpty())
		Eventually(Warnings(controller, "BalancerLeft")).Should(Equal(1.0))
		Expect(Warnings(controller, "ClusterNameShared")()).To(BeZero())
	},
		Entry("from a UID", map[string]string{"yc-node-cluster": "prod", uidLabel: otherUID}, otherUID),
		Entry("from a cluster that wrote none", map[string]string{"yc-node-cluster": "prod"}, "unknown"),
	)

	It("can be renamed, by taking over from themselves", func() {
		service := addDeckhouses(addNode(1))
		relabel(map[string]string{"yc-node-cluster": "old", uidLabel: clusterUID()}, map[string]string{"yc-node-service": string(service.UID)})
		stop := keepRequesting("203.0.113.7:80")
		Expect(writesOf(func() { start("--take-over-from=" + clusterUID()) })).To(HaveLen(3))
		stop()
		Expect(ourBalancers()).To(ConsistOf(HaveField("Labels", HaveKeyWithValue("yc-node-cluster", "prod"))))
	})
})
