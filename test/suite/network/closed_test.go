package network_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	lbpb "github.com/yandex-cloud/go-genproto/yandex/cloud/loadbalancer/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/yc-node/yc-node/test/fakecloud"
	. "github.com/yc-node/yc-node/test/suite/support"
)

const awsScheme = "service.beta.kubernetes.io/aws-load-balancer-scheme"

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

		patch("aws", `{"metadata":{"annotations":{"yandex.cloud/load-balancer-type":"internal","yandex.cloud/subnet-id":"`+fakecloud.DefaultSubnet+`"}}}`)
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
