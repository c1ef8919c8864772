package network_test

import (
	"context"
	"errors"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	vpcpb "github.com/yandex-cloud/go-genproto/yandex/cloud/vpc/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/yc-node/yc-node/test/fakecloud"
	"github.com/yc-node/yc-node/test/harness"
	. "github.com/yc-node/yc-node/test/suite/support"
)

var _ = Describe("The controller says what is true", func() {
	It("of operations that do not end, and goes on when they do", func() {
		addNode(1)
		addService("web", nil)
		controller := start("--interval=100ms")
		awaitAddress("web")
		Eventually(nextHops).Should(HaveLen(1))
		suite.Cloud.SetFaults(fakecloud.Faults{StallOperations: true})

		before := len(suite.Cloud.NetworkWrites())
		addNode(2)
		for _, resource := range []string{"route table", "target group"} {
			Eventually(controller.LogRecords).WithArguments("OperationStuck").Should(ContainElement(HaveField("Message", And(ContainSubstring(resource), ContainSubstring("opr0")))))
		}
		Eventually(Warnings(controller, "OperationStuck")).Should(BeNumerically(">=", 2))
		suite.ExpectThroughListings(5, Warnings(controller, "OperationStuck"), BeNumerically(">=", 2))
		suite.Cloud.SetFaults(fakecloud.Faults{})
		Eventually(Warnings(controller, "OperationStuck")).Should(BeZero())
		Eventually(suite.Node("worker-2")).Should(beRouted())
		Expect(targets()).To(HaveLen(2))
		Expect(suite.Cloud.NetworkWrites()[before:]).To(ConsistOf(HavePrefix("Update table"), HavePrefix("Update group")))
	})

	It("of a watch that fails, and is not ready until it works again", func() {
		addNode(1)
		proxy := suite.StartProxy(identity)
		controller := launch(harness.Launch{Kubeconfig: proxy.Kubeconfig, Args: []string{"--leader-elect=false"}})
		Eventually(controller.Ready).Should(Succeed())
		Eventually(suite.Node("worker-1")).Should(beRouted())
		proxy.SetHooks(harness.ProxyHooks{Before: func(_ context.Context, r harness.ProxyRequest) error {
			if strings.HasSuffix(r.Path, "/services") {
				return apierrors.NewForbidden(schema.GroupResource{Resource: "services"}, "", errors.New("the role was edited"))
			}
			return nil
		}})
		proxy.Partition()
		proxy.Heal()

		Eventually(controller.LogRecords).WithArguments("WatchFailed").Should(ContainElement(HaveField("Message", ContainSubstring("the role was edited"))))
		Expect(controller.Ready()).To(MatchError(ContainSubstring("503")))
		By("routing a new Node meanwhile")
		addNode(2)
		Eventually(suite.Node("worker-2")).Should(beRouted())

		addService("web", nil)
		proxy.SetHooks(harness.ProxyHooks{})
		awaitAddress("web")
		Eventually(controller.Ready).Should(Succeed())
		Eventually(Warnings(controller, "WatchFailed")).Should(BeZero())
	})

	It("in a plan, while its writes are denied", func() {
		addNode(1)
		const account = "aje0private"
		suite.Cloud.Grant(account, fakecloud.DefaultFolder)
		suite.Cloud.GrantRoles(account, fakecloud.DefaultFolder, fakecloud.NetworkAdmin, fakecloud.PrivateBalancerAdmin)
		env := []string{"YANDEX_CLOUD_ACCESS_TOKEN=" + suite.Cloud.IssueIAMToken(account)}
		service := addService("web", nil)
		launch(harness.Launch{Env: env})
		expectEvent(service, "BalancerFailed", "vpc.publicAdmin")

		plan := func() string { return Finished(launch(harness.Launch{Command: "plan", Env: env})).Stdout() }
		Eventually(plan).Should(ContainSubstring("BalancerFailed"))
		Expect(plan()).To(And(ContainSubstring("Will create the external load balancer"), Not(ContainSubstring("Created"))))
	})

	It("of a throttled call, which is no spent quota and is soon made again", func() {
		addNode(1)
		addService("web", nil)
		suite.Cloud.Throttle(fakecloud.CreateBalancer, 1)
		suite.Cloud.Throttle(vpcpb.RouteTableService_Update_FullMethodName, 1)
		// A quota's wait of 30 intervals would outlast Eventually.
		controller := start("--interval=3s")

		awaitAddress("web")
		Eventually(suite.Node("worker-1")).Should(beRouted())
		Expect(suite.Cloud.Calls(fakecloud.CreateBalancer, vpcpb.RouteTableService_Update_FullMethodName)).To(Equal(4))
		Expect(strings.ToLower(controller.Logs())).NotTo(ContainSubstring("quota"))
	})

	It("of a Node whose VM was deleted, and blames no flag", func() {
		addNode(1)
		deleted := addNode(2)
		addService("web", nil)
		start()
		Eventually(targets).Should(HaveLen(2))
		deleted.Delete()

		suite.ExpectWarning("worker-2", "RouteFailed", "deleted")
		suite.ExpectWarning("worker-2", "TargetSkipped", "deleted")
		Expect(suite.Messages("worker-2", "")()).NotTo(ContainElement(ContainSubstring("--folder-id")))
	})

	It("of a --vm-selector that matches nothing", func() {
		vm := addNode(1)
		controller := start("--vm-selector=cluster=prod")

		Eventually(controller.LogRecords).WithArguments("SettingMatchesNothing").Should(ContainElement(HaveField("Message", ContainSubstring("--vm-selector"))))
		vm.Update(func(s *fakecloud.Spec) { s.Labels["cluster"] = "prod" })
		Eventually(Warnings(controller, "SettingMatchesNothing")).Should(BeZero())
	})
})
