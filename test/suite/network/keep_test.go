package network_test

import (
	"context"
	"sync/atomic"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	lbpb "github.com/yandex-cloud/go-genproto/yandex/cloud/loadbalancer/v1"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	corev1 "k8s.io/api/core/v1"

	"github.com/yc-node/yc-node/test/fakecloud"
)

var _ = Describe("Keeping what works", func() {
	It("lets no old Node with a wide pod CIDR take the routes of others", func() {
		dead, _ := suite.AddMachine(fakecloud.Spec{Name: "a-dead"})
		suite.AddMachine(fakecloud.Spec{Name: "a-live"})
		dead.Delete()
		addNode(1)
		start()
		Eventually(suite.Node("worker-1")).Should(beRouted())
		for _, name := range []string{"a-dead", "a-live"} {
			suite.UpdateNode(name, func(node *corev1.Node) {
				node.Spec.PodCIDR, node.Spec.PodCIDRs = "10.244.0.0/16", []string{"10.244.0.0/16"}
			})
		}
		addNode(2)
		Eventually(suite.Messages("a-live", "RouteFailed")).Should(ContainElement(ContainSubstring("overlaps")))
		Eventually(nextHops).Should(And(HaveLen(2), HaveKey("10.244.1.0/24"), HaveKey("10.244.2.0/24")))
		Expect(suite.Node("worker-1")()).To(beRouted())
	})

	It("keeps the targets of Ready Nodes that a listing leaves out, also under a new leader", func() {
		first, second, leaving := addNode(1), addNode(2), addNode(3)
		// Enough for the listing to be trusted.
		for n := range 4 {
			addNode(4 + n)
		}
		addService("web", nil)
		leader := start()
		Eventually(targets).Should(HaveLen(7))
		suite.Cloud.SetFaults(fakecloud.Faults{HiddenFromList: []string{first.ID(), second.ID()}})
		suite.ExpectThroughListings(4, targets, HaveLen(7))
		leader.Kill()
		start("--leader-elect=false")
		suite.DeleteNode("worker-3")
		Eventually(targets).ShouldNot(ContainElement(ip(leaving)))
		suite.ExpectThroughListings(4, targets, HaveLen(6))
	})

	It("lets a subnet that it may not read hold up only the Node that needs it", func() {
		for _, subnet := range []string{"storage", "theirs"} {
			suite.Cloud.AddSubnet(subnet, "other-network", fakecloud.DefaultZone)
			suite.Cloud.MoveSubnet(subnet, "another-folder")
		}
		twoNICs, _ := suite.AddMachine(fakecloud.Spec{Name: "two-nics", NICs: []fakecloud.NIC{{}, {Subnet: "storage"}}}, withCIDR("10.244.7.0/24"))
		suite.AddMachine(fakecloud.Spec{Name: "unknown", NICs: []fakecloud.NIC{{Subnet: "theirs"}}}, withCIDR("10.244.8.0/24"))
		first := addNode(1)
		addNode(2)
		addService("web", nil)
		start()
		awaitAddress("web")
		Eventually(suite.Node("two-nics")).Should(beRouted())
		Eventually(suite.Messages("unknown", "TargetSkipped")).Should(ContainElement(ContainSubstring("vpc.viewer")))
		suite.DeleteNode("worker-2")
		Eventually(targets).Should(ConsistOf(ip(first), ip(twoNICs)))
		deleteService("web")
		Eventually(address("web")).Should(Equal("gone"))
		Expect(suite.Node("unknown")()).NotTo(Or(beRouted(), beNotRouted()))
	})

	It("leaves a Node that the autoscaler is removing to fail its check", func() {
		addNode(1)
		addNode(2)
		addService("web", nil)
		start()
		keepRequesting(awaitAddress("web") + ":80")()
		suite.Kubectl("taint", "node", "worker-1", "ToBeDeletedByClusterAutoscaler=1:NoSchedule")
		suite.ExpectThroughListings(8, targets, HaveLen(2))
	})

	It("keeps an old target for as long as no new one passes its check, and says so", func() {
		addNode(1)
		addService("web", nil)
		start()
		stop := keepRequesting(awaitAddress("web") + ":80")
		silent, _ := suite.AddMachine(fakecloud.Spec{Name: "silent"}, withCIDR("10.244.2.0/24"))
		Eventually(targets).Should(HaveLen(2))
		exclude("worker-1", "true")
		Eventually(suite.Messages("worker-1", "TargetKept")).Should(ContainElement(ContainSubstring("kube-public/web")))
		stop()

		serve(silent, 10256)
		Eventually(targets).Should(ConsistOf(ip(silent)))
	})

	It("does not give a reserved address up while the cloud is still letting go of it", func() {
		addNode(1)
		service := addService("web", nil)
		start()
		reserved := awaitAddress("web")
		suite.Cloud.ReserveAddress(reserved)
		var isBusy atomic.Bool
		isBusy.Store(true)
		suite.Cloud.SetHooks(fakecloud.Hooks{Before: func(_ context.Context, call fakecloud.Call) error {
			if call.Method == fakecloud.CreateBalancer && isBusy.Load() {
				return status.Errorf(codes.FailedPrecondition, "Address %s is in use", reserved)
			}
			return nil
		}})
		suite.Cloud.DeleteBalancer(ourBalancers()[0].GetId())
		expectEvent(service, "BalancerFailed", "in use")
		suite.AwaitListings(15)
		isBusy.Store(false)
		keepRequesting(reserved + ":80")()

		By("and asks for it again when someone removes the listeners")
		emptied := proto.CloneOf(ourBalancers()[0])
		emptied.Listeners = nil
		suite.Cloud.PutBalancer(emptied)
		keepRequesting(reserved + ":80")()
	})

	It("keeps the address of a Service whose balancer is in another folder", func() {
		addNode(1)
		service := addService("web", nil)
		leader := start()
		public := awaitAddress("web")
		leader.Kill()
		moved := proto.CloneOf(ourBalancers()[0])
		moved.FolderId = "another"
		suite.Cloud.PutBalancer(moved)
		start("--leader-elect=false")
		expectEvent(service, "AddressKept", "--load-balancer-folder-id")
		suite.ExpectThroughListings(15, address("web"), Equal(public))
	})

	It("gives a refused Service's new group the balancer's own check, and not that of someone else's group", func() {
		addNode(1)
		service := addService("web", nil, "yandex.cloud/load-balancer-healthcheck-interval", "7s")
		start()
		awaitAddress("web")
		patch("web", `{"spec":{"sessionAffinity":"ClientIP"}}`)
		expectEvent(service, "ServiceRefused", "sessionAffinity")
		balancer := proto.CloneOf(ourBalancers()[0])
		ours := balancer.GetAttachedTargetGroups()[0]
		theirs := proto.CloneOf(ours)
		theirs.TargetGroupId = suite.Cloud.TargetGroups()[0].GetId()
		theirs.GetHealthChecks()[0].GetHttpOptions().Port = 8080
		theirs.GetHealthChecks()[0].GetInterval().Seconds = 30
		balancer.AttachedTargetGroups = []*lbpb.AttachedTargetGroup{theirs, ours}
		suite.Cloud.PutBalancer(balancer)

		suite.Cloud.AddSubnet("second", fakecloud.DefaultNetwork, fakecloud.DefaultZone)
		suite.AddMachine(fakecloud.Spec{Name: "second", NICs: []fakecloud.NIC{{Subnet: "second"}}})
		Eventually(func() (checks [][2]int64) {
			for _, attached := range ourBalancers()[0].GetAttachedTargetGroups() {
				check := attached.GetHealthChecks()[0]
				checks = append(checks, [2]int64{check.GetHttpOptions().GetPort(), check.GetInterval().GetSeconds()})
			}
			return checks
		}).Should(ConsistOf([2]int64{8080, 30}, [2]int64{10256, 7}, [2]int64{10256, 7}))
	})
})
