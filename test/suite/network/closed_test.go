package network_test

import (
	"context"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	lbpb "github.com/yandex-cloud/go-genproto/yandex/cloud/loadbalancer/v1"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/yc-node/yc-node/test/fakecloud"
	"github.com/yc-node/yc-node/test/harness"
	. "github.com/yc-node/yc-node/test/suite/support"
)

const (
	awsScheme    = "service.beta.kubernetes.io/aws-load-balancer-scheme"
	makeInternal = `{"metadata":{"annotations":{"yandex.cloud/load-balancer-type":"internal","yandex.cloud/subnet-id":"` + fakecloud.DefaultSubnet + `"}}}`
)

// openNodePorts returns those that some balancer sends traffic to.
func openNodePorts() (ports []int64) {
	for _, balancer := range ourBalancers() {
		for _, listener := range balancer.GetListeners() {
			if len(balancer.GetAttachedTargetGroups()) > 0 {
				ports = append(ports, listener.GetTargetPort())
			}
		}
	}
	return ports
}

var _ = Describe("Failing closed", func() {
	It("gives no public address to a Service that asks to be private, or limited, and advises nothing that would", func() {
		addNode(1)
		private := []*corev1.Service{
			addService("aws", nil, awsScheme, "internal"),
			addService("azure", nil, "service.beta.kubernetes.io/azure-load-balancer-internal", "true"),
			addService("gke", nil, "networking.gke.io/load-balancer-type", "Internal"),
			addService("openstack", nil, "service.beta.kubernetes.io/openstack-internal-load-balancer", "true"),
			addService("mistyped", nil, "yandex.cloud.io/load-balancer-type", "internal"),
			addService("deckhouse", nil, "yandex.cpi.flant.com/loadbalancer-internal", ""),
		}
		limited := addService("limited", func(s *corev1.Service) { s.Spec.LoadBalancerSourceRanges = []string{"192.0.2.0/24"} },
			corev1.AnnotationLoadBalancerSourceRangesKey, "0.0.0.0/0")
		addService("web", nil, awsScheme, "internet-facing", "yandex.cloud/controller-reconcile-mode", "default")
		start()

		awaitAddress("web")
		for _, service := range private {
			expectEvent(service, "ServiceRefused", "yandex.cloud/load-balancer-type: internal")
		}
		expectEvent(limited, "ServiceRefused", "security group first")
		Expect(run("plan").Stdout()).NotTo(ContainSubstring("or remove it"))
		Expect(ourBalancers()).To(HaveLen(1))

		patch("aws", makeInternal)
		awaitAddress("aws")
		Expect(ourBalancers()[1].GetType()).To(Equal(lbpb.NetworkLoadBalancer_INTERNAL))
	})

	DescribeTable("leaves no listener on a NodePort that its Service has given up", func(key, value, reason string) {
		addNode(1)
		service := addService("web", nil)
		start()
		public := awaitAddress("web")
		stop := keepRequesting(public + ":80")
		patch("web", `{"metadata":{"annotations":{"`+key+`":"`+value+`"}},"spec":{"ports":[{"name":"2","port":81}]}}`)
		expectEvent(service, reason, "load balancer")
		stop()

		patch("web", `{"spec":{"ports":[{"port":80,"nodePort":30081}]}}`)
		Eventually(openNodePorts).Should(Equal([]int64{30081}))
		keepRequesting(public + ":80")()

		patch("web", `{"spec":{"ports":[{"port":80,"$patch":"delete"}]}}`)
		Eventually(openNodePorts).Should(BeEmpty())

		patch("web", `{"metadata":{"annotations":{"`+key+`":null}},"spec":{"ports":[{"port":81,"nodePort":30080}]}}`)
		keepRequesting(public + ":81")()
	},
		Entry("while it is refused", awsScheme, "internal", "ServiceRefused"),
		Entry("while it asks for another type", "yandex.cpi.flant.com/listener-subnet-id", fakecloud.DefaultSubnet, "AddressKept"),
		Entry("while the cloud refuses its check", "yandex.cloud/load-balancer-healthcheck-interval", "300s", "BalancerFailed"),
	)

	It("does so for a balancer of Deckhouse's whose Service is refused", func() {
		addDeckhouses(addNode(1))
		patch("web", `{"spec":{"sessionAffinity":"ClientIP","ports":[{"port":80,"nodePort":30081}]}}`)
		start()
		Eventually(openNodePorts).Should(Equal([]int64{30081}))
	})

	It("does so while the target groups cannot be listed", func() {
		addNode(1)
		addService("web", nil)
		controller := start()
		awaitAddress("web")
		suite.Cloud.SetHooks(fakecloud.Hooks{Before: func(_ context.Context, call fakecloud.Call) error {
			if call.Method == lbpb.TargetGroupService_List_FullMethodName {
				return status.Error(codes.Internal, "Internal error")
			}
			return nil
		}})
		Eventually(Warnings(controller, "ReadFailed")).Should(BeNumerically(">", 0))
		patch("web", `{"spec":{"ports":[{"port":80,"nodePort":30081}]}}`)
		Eventually(openNodePorts).Should(Equal([]int64{30081}))
		deleteService("web")
		Eventually(openNodePorts).Should(BeEmpty())
	})

	It("makes no public balancer while it cannot see that the Service has turned private", func() {
		addNode(1)
		suite.Cloud.SetLimits(fakecloud.Limits{Routes: 256, Balancers: 1})
		service := addService("web", nil)
		proxy := suite.StartProxy(identity)
		launch(harness.Launch{Kubeconfig: proxy.Kubeconfig, Args: []string{"--leader-elect=false"}})
		expectEvent(service, "BalancerFailed", "Quota")
		proxy.Partition()
		patch("web", makeInternal)
		// A create that was sent before is over by then.
		suite.AwaitListings(3)
		suite.Cloud.SetLimits(fakecloud.Limits{Routes: 256, Balancers: 10})
		suite.ExpectThroughListings(35, ourBalancers, BeEmpty())
		proxy.Heal()
		awaitAddress("web")
		Expect(ourBalancers()).To(ConsistOf(HaveField("Type", lbpb.NetworkLoadBalancer_INTERNAL)))
	})

	It("does not open a protected public balancer again for a Service that has turned private", func() {
		addNode(1)
		service := addService("web", nil)
		start()
		awaitAddress("web")
		protected := proto.CloneOf(ourBalancers()[0])
		protected.DeletionProtection = true
		suite.Cloud.PutBalancer(protected)
		suite.AwaitListings(3)
		patch("web", makeInternal)
		expectEvent(service, "AddressKept", "its public load balancer")
		patch("web", `{"spec":{"type":"NodePort"}}`)
		expectEvent(service, "BalancerLeft", "turn its deletion protection off")
		Eventually(openNodePorts).Should(BeEmpty())
		patch("web", `{"spec":{"type":"LoadBalancer"}}`)
		suite.ExpectThroughListings(8, openNodePorts, BeEmpty())
		Expect(address("web")()).To(BeEmpty())
	})

	It("withdraws a released address from a refused Service", func() {
		addNode(1)
		service := addService("web", nil)
		start()
		awaitAddress("web")
		patch("web", `{"spec":{"loadBalancerSourceRanges":["192.0.2.0/24"]}}`)
		expectEvent(service, "ServiceRefused", "still takes traffic")
		suite.Cloud.DeleteBalancer(ourBalancers()[0].GetId())
		Eventually(address("web")).Should(BeEmpty())
	})

	It("tells of a balancer of Deckhouse's that has no Service, and still sends to our Nodes", func() {
		addDeckhouses(addNode(1))
		patch("web", `{"metadata":{"finalizers":null}}`)
		deleteService("web")
		addService("new", nil)
		Expect(run("plan").Stdout()).To(ContainSubstring("at 203.0.113.7 has no Service"))
	})

	It("lets a Service go that is no longer served, once its balancer is deleted", func() {
		addNode(1)
		addService("web", nil)
		leader := start()
		awaitAddress("web")
		leader.Kill()
		deleteService("web")
		start("--leader-elect=false", "--load-balancer-namespaces=default")
		Eventually(address("web")).Should(Equal("gone"))
	})

	It("says which cluster name Deckhouse's group suggests, and takes no balancer under a wrong one", func() {
		service := addDeckhouses(addNode(1))
		addService("new", nil)
		misnamed := start("--cluster-name=production")
		Eventually(suite.Messages("worker-1", "TargetSkipped")).Should(ContainElement(ContainSubstring("suggests the cluster name prod,")))
		expectEvent(service, "ServiceRefused", "suggests the cluster name prod,")
		Eventually(suite.Node("worker-1")).Should(beRouted())
		Eventually(suite.Cloud.NetworkWrites).Should(ConsistOf(HavePrefix("Update table")))
		misnamed.Kill()
		Eventually(func() string { return run("plan", "--leader-elect=false").Stdout() }).Should(ContainSubstring("is labeled for the name production, with this cluster's UID"))
	})

	It("deletes the balancer of a Service that kubectl replace has made ClusterIP", func() {
		addNode(1)
		addService("web", nil)
		start()
		awaitAddress("web")
		Must(suite.Cluster.Kubectl(background, `{"apiVersion":"v1","kind":"Service","metadata":{"name":"web","namespace":"kube-public","labels":{"spec":""}},"spec":{"ports":[{"port":80}]}}`,
			"replace", "--validate=false", "-f", "-"))
		Expect(Must(services().Get(background, "web", metav1.GetOptions{})).Finalizers).To(BeEmpty())
		Eventually(ourBalancers).Should(BeEmpty())
	})
})
