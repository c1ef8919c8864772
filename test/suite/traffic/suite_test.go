// Package traffic_test rolls the Nodes behind a load balancer, with the chart's own rights,
// while a client keeps asking for a Service whose pods the real controllers and scheduler place.
package traffic_test

import (
	"context"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/yc-node/yc-node/test/fakecloud"
	"github.com/yc-node/yc-node/test/harness"
	. "github.com/yc-node/yc-node/test/suite/support"
)

const (
	local   = corev1.ServiceExternalTrafficPolicyLocal
	cluster = corev1.ServiceExternalTrafficPolicyCluster
)

var (
	suite = NewSuite(harness.Options{}, func(s *Suite) {
		s.RunWorkloads()
		identity = s.GrantControllerRights("{controllers: [load-balancers, reboots]}")
	})
	identity harness.Identity
)

func TestTraffic(t *testing.T) { Run(t, "Traffic") }

var _ = BeforeEach(func() {
	suite.Cloud.GrantRoles(fakecloud.DefaultAccount, fakecloud.DefaultFolder, fakecloud.Operator)
	suite.Cloud.GrantNetworkRoles()
	DeferCleanup(suite.ExpectNoRefusals)
})

func start(args ...string) {
	GinkgoHelper()
	controller := suite.LaunchController(harness.Launch{Kubeconfig: Must(suite.Cluster.Kubeconfig(identity)), Args: append([]string{
		"--controllers=load-balancers,reboots", "--cluster-name=prod", "--interval=200ms", "--reboot-settle=0s", "--balancer-zone-delay=0s",
	}, args...)})
	// Before its Service is cleaned up, or it would put the finalizer back.
	DeferCleanup(controller.Stop)
}

func add(name string, changes ...func(*harness.KubeletOptions)) Machine {
	GinkgoHelper()
	return suite.AddPodHost(fakecloud.Spec{Name: name}, changes...)
}

func forIngress(o *harness.KubeletOptions) { o.Labels["pool"] = "ingress" }

func ip(machine Machine) string { return machine.Target().GetAddress() }

// expose gives the pods of web a Service, which the machines serve as kube-proxy would.
func expose(policy corev1.ServiceExternalTrafficPolicy, machines ...Machine) {
	GinkgoHelper()
	ctx, cancel := context.WithCancel(context.Background())
	DeferCleanup(cancel)
	services := suite.Cluster.Client.CoreV1().Services(metav1.NamespaceDefault)
	service := Must(services.Create(ctx, &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Name: "web"},
		Spec: corev1.ServiceSpec{
			Type: corev1.ServiceTypeLoadBalancer, ExternalTrafficPolicy: policy, Selector: map[string]string{"app": "web"}, Ports: []corev1.ServicePort{{Port: 80}},
		},
	}, metav1.CreateOptions{}))
	DeferCleanup(func() {
		Must(services.Patch(ctx, "web", types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`), metav1.PatchOptions{}))
		Expect(services.Delete(ctx, "web", metav1.DeleteOptions{})).To(Succeed())
	})
	var vms []*fakecloud.VM
	for _, machine := range machines {
		vms = append(vms, machine.VM)
	}
	Expect(suite.Cluster.ServeService(ctx, suite.Cloud, service, vms...)).To(Succeed())
}

// awaitBalancer waits until the Service's balancer sends to just these machines, and returns its address.
func awaitBalancer(healthy ...Machine) (address string) {
	GinkgoHelper()
	var addresses []string
	for _, machine := range healthy {
		addresses = append(addresses, ip(machine))
	}
	Eventually(func() string {
		address = suite.Kubectl("get", "service", "web", "-o=jsonpath={.status.loadBalancer.ingress[*].ip}")
		return address
	}).ShouldNot(BeEmpty())
	Eventually(suite.Cloud.HealthyTargets).WithArguments(address).Should(ConsistOf(addresses))
	return address
}

// keepRequesting asks a balancer without pause, and the function that it returns expects no outage.
// A request is tried on each target in turn: these pods end at once, where real ones serve on
// until their Node's check has failed.
func keepRequesting(address string) (expectNoOutage func()) {
	const triesOfARequest = 10
	ctx, cancel := context.WithCancel(context.Background())
	DeferCleanup(cancel)
	cloud, outage := suite.Cloud, make(chan error, 1)
	go func() {
		defer close(outage)
		ticker := time.NewTicker(10 * time.Millisecond)
		defer ticker.Stop()
		for failures := 0; ctx.Err() == nil; {
			_, err := cloud.Fetch(context.Background(), address+":80")
			if err == nil {
				failures = 0
				<-ticker.C
				continue
			}
			failures++
			if failures == triesOfARequest {
				outage <- err
				return
			}
		}
	}()
	return func() {
		GinkgoHelper()
		cancel()
		Expect(<-outage).To(Succeed(), "the Service was out of reach")
	}
}

func restarts() int { return suite.Cloud.Calls(fakecloud.RestartVM) }
