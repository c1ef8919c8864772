package network_test

import (
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	lbpb "github.com/yandex-cloud/go-genproto/yandex/cloud/loadbalancer/v1"
	"google.golang.org/protobuf/proto"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/yc-node/yc-node/test/fakecloud"
	. "github.com/yc-node/yc-node/test/suite/support"
)

func asLocal(s *corev1.Service) {
	s.Spec.ExternalTrafficPolicy = corev1.ServiceExternalTrafficPolicyLocal
}

var _ = Describe("Traffic that does not flow", func() {
	It("is a Warning with the likely causes, and a metric, until a target passes", func() {
		vm := addNode(1)
		addService("web", nil)
		local := addService("local", asLocal)
		controller := start()
		healthy := func(name string) func() (float64, error) {
			return Metric(controller, "yc_node_controller_healthy_targets", "service_namespace=kube-public", "service_name="+name)
		}
		expectEvent(local, "NoHealthyTargets", fmt.Sprint("(1) The nodes' security group does not admit loadbalancer_healthchecks to TCP port ", local.Spec.HealthCheckNodePort))
		expectEvent(local, "NoHealthyTargets", "(3) The Service has externalTrafficPolicy: Local")
		Eventually(healthy("web")).Should(Equal(1.0))
		Expect(healthy("local")()).To(BeZero())
		Expect(Metric(controller, "yc_node_controller_objects", "controller=load-balancers", "state=ready")()).To(Equal(1.0))
		Expect(run("plan").Stdout()).To(MatchRegexp("service/kube-public/local .*NoHealthyTargets"))

		serve(vm, local.Spec.HealthCheckNodePort)
		Eventually(healthy("local")).Should(Equal(1.0))
		Eventually(Warnings(controller, "NoHealthyTargets")).Should(BeZero())
		vm.SetStatus(fakecloud.Stopped)
		Eventually(Warnings(controller, "NoHealthyTargets")).Should(Equal(2.0))
	})

	It("counts no target in a zone that the balancer has shifted away from", func() {
		addNode(1)
		addService("web", nil)
		controller := start()
		healthy := Metric(controller, "yc_node_controller_healthy_targets", "service_name=web")
		Eventually(healthy).Should(Equal(1.0))
		shifted := proto.CloneOf(ourBalancers()[0])
		shifted.DisableZoneStatuses = []*lbpb.DisableZoneStatus{{ZoneId: fakecloud.DefaultZone}}
		suite.Cloud.PutBalancer(shifted)
		Eventually(healthy).Should(BeZero())
	})

	It("is looked for in turns, so that reads at rest do not grow with the Services", func() {
		addNode(1)
		for i := range 8 {
			addService(fmt.Sprint("local-", i), asLocal)
		}
		controller := start()
		Eventually(Warnings(controller, "NoHealthyTargets")).Should(Equal(8.0))
		listings, reads := suite.Cloud.Calls(fakecloud.List), suite.Cloud.Calls(fakecloud.GetTargetStates)
		suite.AwaitListings(20)
		Expect(suite.Cloud.Calls(fakecloud.GetTargetStates) - reads).To(And(BeNumerically(">", 0), BeNumerically("<=", suite.Cloud.Calls(fakecloud.List)-listings+1)))
	})

	It("names what keeps the Nodes out, and no flag that is not set", func() {
		addNode(1)
		exclude("worker-1", "true")
		service := addService("web", nil)
		start()
		expectEvent(service, "BalancerFailed", "1 with the label node.kubernetes.io/exclude-from-external-load-balancers.")
		Expect(run("plan").Stdout()).NotTo(ContainSubstring("selector"))
	})

	It("marks a Node whose subnet has another route table, or none, until it has ours", func() {
		addNode(1)
		suite.Cloud.SetSubnetTable(fakecloud.DefaultSubnet, "nat")
		start()
		Eventually(suite.Messages("worker-1", "RouteFailed")).Should(ContainElement(ContainSubstring("uses the route table nat. Add that one")))
		Eventually(suite.Node("worker-1")).Should(beNotRouted())
		Expect(run("doctor").Stdout()).To(MatchRegexp("(WARNING|FAILED) +routes .*uses the route table nat"))
		suite.Cloud.SetSubnetTable(fakecloud.DefaultSubnet, table)
		Eventually(suite.Node("worker-1")).Should(beRouted())
		suite.Cloud.SetSubnetTable(fakecloud.DefaultSubnet, "")
		Eventually(suite.Node("worker-1")).Should(beNotRouted())
	})

	It("tells of a Node with no pod CIDR, and of a CNI that does not use it", func() {
		suite.AddMachine(fakecloud.Spec{Name: "bare"})
		addNode(1)
		addNode(2)
		Must(suite.Cluster.Client.CoreV1().ServiceAccounts("kube-public").Create(background, &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: "default"}}, metav1.CreateOptions{}))
		pods := suite.Cluster.Client.CoreV1().Pods("kube-public")
		for node, address := range map[string]string{"worker-1": "10.244.1.5", "worker-2": "10.0.0.77"} {
			pod := Must(pods.Create(background, &corev1.Pod{
				ObjectMeta: metav1.ObjectMeta{Name: "on-" + node}, Spec: corev1.PodSpec{NodeName: node, Containers: []corev1.Container{{Name: "a", Image: "a"}}},
			}, metav1.CreateOptions{}))
			DeferCleanup(func() { _ = pods.Delete(background, pod.Name, *metav1.NewDeleteOptions(0)) })
			pod.Status = corev1.PodStatus{Phase: corev1.PodRunning, PodIP: address, PodIPs: []corev1.PodIP{{IP: address}}}
			Must(pods.UpdateStatus(background, pod, metav1.UpdateOptions{}))
		}
		start()
		Eventually(suite.Messages("bare", "RouteFailed")).Should(ContainElement(ContainSubstring("--allocate-node-cidrs")))
		Eventually(suite.Messages("worker-2", "RouteFailed")).Should(ContainElement(ContainSubstring("10.0.0.77, outside its Node's pod CIDR")))
		Expect(suite.Messages("worker-1", "RouteFailed")()).To(BeEmpty())
	})

	It("names the role that a table with a NAT gateway needs", func() {
		for _, role := range []string{fakecloud.GatewayUser, fakecloud.PublicAdmin} {
			suite.Cloud.RevokeRole(fakecloud.DefaultAccount, fakecloud.DefaultFolder, role)
		}
		addNode(1)
		start()
		Eventually(suite.Messages("worker-1", "RouteFailed")).Should(ContainElement(ContainSubstring("vpc.gateways.user")))
	})

	It("is a Warning while another CCM holds its Lease, unless the operator divides the work", func() {
		addNode(1)
		leases := suite.Cluster.Client.CoordinationV1().Leases("kube-system")
		Must(leases.Create(background, &coordinationv1.Lease{
			ObjectMeta: metav1.ObjectMeta{Name: "cloud-controller-manager"},
			Spec:       coordinationv1.LeaseSpec{HolderIdentity: new("ccm-1"), RenewTime: new(metav1.NowMicro())},
		}, metav1.CreateOptions{}))
		DeferCleanup(func() { _ = leases.Delete(background, "cloud-controller-manager", metav1.DeleteOptions{}) })
		Expect(run("plan").Stdout()).To(ContainSubstring("OtherCCM: ccm-1 holds"))
		Expect(run("plan", "--allow-other-ccm").Stdout()).NotTo(ContainSubstring("OtherCCM"))
		controller := start()
		Eventually(Warnings(controller, "OtherCCM")).Should(Equal(1.0))
		Expect(leases.Delete(background, "cloud-controller-manager", metav1.DeleteOptions{})).To(Succeed())
		Eventually(Warnings(controller, "OtherCCM")).Should(BeZero())
	})
})
