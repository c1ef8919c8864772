// Package network_test runs the controllers routes and load-balancers, with the chart's own rights.
package network_test

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	lbpb "github.com/yandex-cloud/go-genproto/yandex/cloud/loadbalancer/v1"
	vpcpb "github.com/yandex-cloud/go-genproto/yandex/cloud/vpc/v1"
	"google.golang.org/protobuf/proto"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/util/retry"

	"github.com/yc-node/yc-node/test/fakecloud"
	"github.com/yc-node/yc-node/test/harness"
	. "github.com/yc-node/yc-node/test/suite/support"
)

const (
	table     = "pods"
	finalizer = "service.kubernetes.io/load-balancer-cleanup"
	uidLabel  = "yc-node-cluster-uid"
	nodeLabel = "yandex.cpi.flant.com/node-role"
)

var (
	suite = NewSuite(harness.Options{}, func(s *Suite) {
		identity = s.GrantControllerRights("{controllers: [routes, load-balancers, reboots]}")
	})
	identity   harness.Identity
	background = context.Background()
	// others is what is not the cluster's, as it must be after every spec.
	others []proto.Message
)

func TestNetwork(t *testing.T) { Run(t, "Network") }

var _ = BeforeEach(func() {
	suite.Cloud.GrantNetworkRoles()
	suite.Cloud.SetLimits(fakecloud.Limits{Routes: 256, Balancers: 10})
	addOthers()
	DeferCleanup(func() {
		var all []proto.Message
		for _, route := range suite.Cloud.Routes(table) {
			all = append(all, route)
		}
		for _, group := range suite.Cloud.TargetGroups() {
			all = append(all, group)
		}
		for _, balancer := range suite.Cloud.Balancers() {
			all = append(all, balancer)
		}
		for _, other := range others {
			Expect(slices.ContainsFunc(all, func(m proto.Message) bool { return proto.Equal(m, other) })).To(BeTrue(), "%v has changed", other)
		}
		suite.ExpectNoRefusals()
		for _, controller := range running {
			controller.Kill()
		}
		running = nil
		for _, service := range Must(services().List(background, metav1.ListOptions{LabelSelector: "spec"})).Items {
			Must(services().Patch(background, service.Name, types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`), metav1.PatchOptions{}))
			_ = services().Delete(background, service.Name, metav1.DeleteOptions{})
		}
	})
})

// addOthers adds a NAT route, and the resources of a second cluster whose name contains ours.
func addOthers() {
	nat := &vpcpb.StaticRoute{}
	nat.SetDestinationPrefix("0.0.0.0/0")
	nat.SetGatewayId("gateway")
	// A field that a later API might add.
	nat.ProtoReflect().SetUnknown([]byte{0xa0, 0x06, 0x01})
	theirs := fakecloud.Route("10.244.200.0/24", "10.9.0.1", "yc-node-cluster", "prod-2", nodeLabel, "theirs")
	outside := fakecloud.Route("10.245.0.0/24", "10.9.0.2", nodeLabel, "outside")
	suite.Cloud.SetRoutes(table, nat, theirs, outside)
	group := suite.Cloud.PutTargetGroup(&lbpb.TargetGroup{Name: "prod-2" + fakecloud.DefaultNetwork})
	balancer := suite.Cloud.PutBalancer(&lbpb.NetworkLoadBalancer{Name: "theirs", Labels: map[string]string{"yc-node-cluster": "prod-2", "yc-node-service": "gone"}})
	others = []proto.Message{nat, theirs, outside, group, balancer}
}

var running []*harness.Program

func launch(launch harness.Launch) *harness.Program {
	GinkgoHelper()
	launch.Kubeconfig = cmp.Or(launch.Kubeconfig, Must(suite.Cluster.Kubeconfig(identity)))
	launch.Args = append([]string{
		"--controllers=routes,load-balancers", "--interval=200ms", "--cluster-name=prod", "--route-table-id=" + table, "--cluster-cidr=10.244.0.0/16",
		"--reboot-settle=0s", "--balancer-zone-delay=0s",
	}, launch.Args...)
	controller := suite.LaunchController(launch)
	running = append(running, controller)
	return controller
}

func start(args ...string) *harness.Program {
	GinkgoHelper()
	return launch(harness.Launch{Args: args})
}

func run(command string, args ...string) *harness.Program {
	GinkgoHelper()
	return Finished(launch(harness.Launch{Command: command, Args: args}))
}

func clusterUID() string {
	return string(Must(suite.Cluster.Client.CoreV1().Namespaces().Get(background, "kube-system", metav1.GetOptions{})).UID)
}

func exclude(node, value string) {
	suite.UpdateNode(node, func(node *corev1.Node) { node.Labels[corev1.LabelNodeExcludeBalancers] = value })
}

func withCIDR(cidr string) func(*harness.KubeletOptions) {
	return func(o *harness.KubeletOptions) {
		o.Customize = func(node *corev1.Node) { node.Spec.PodCIDR, node.Spec.PodCIDRs = cidr, []string{cidr} }
	}
}

// addNode adds worker-N with 10.244.N.0/24. It answers its name on the ports 10256, 30080 and 30081.
func addNode(n int) *fakecloud.VM {
	GinkgoHelper()
	name := fmt.Sprint("worker-", n)
	vm, _ := suite.AddMachine(fakecloud.Spec{Name: name}, withCIDR(fmt.Sprintf("10.244.%d.0/24", n)))
	serve(vm, 10256, 30080, 30081)
	return vm
}

// serve has a VM answer its name on some ports.
func serve(vm *fakecloud.VM, ports ...int32) {
	name := vm.Name()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, name) }))
	DeferCleanup(server.Close)
	for _, port := range ports {
		suite.Cloud.Serve(vm, port, server.Listener)
	}
}

func services() typedcorev1.ServiceInterface {
	return suite.Cluster.Client.CoreV1().Services("kube-public")
}

// addService gives "web" the NodePort 30080. Annotations are keys and values in turn.
func addService(name string, change func(*corev1.Service), annotations ...string) *corev1.Service {
	GinkgoHelper()
	service := &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"spec": ""}},
		// Yandex would refuse this port's name.
		Spec: corev1.ServiceSpec{Type: corev1.ServiceTypeLoadBalancer, Ports: []corev1.ServicePort{{Name: "1", Port: 80}}},
	}
	if name == "web" {
		service.Spec.Ports[0].NodePort = 30080
	}
	for pair := range slices.Chunk(annotations, 2) {
		metav1.SetMetaDataAnnotation(&service.ObjectMeta, pair[0], pair[1])
	}
	if change != nil {
		change(service)
	}
	return Must(services().Create(background, service, metav1.CreateOptions{}))
}

// patch names the version that it read. A patch that the API server must try twice leaks the NodePort that it asks for.
func patch(name, body string) {
	GinkgoHelper()
	Expect(retry.RetryOnConflict(retry.DefaultRetry, func() error {
		before := Must(json.Marshal(Must(services().Get(background, name, metav1.GetOptions{}))))
		var after corev1.Service
		Expect(json.Unmarshal(Must(strategicpatch.StrategicMergePatch(before, []byte(body), after)), &after)).To(Succeed())
		_, err := services().Update(background, &after, metav1.UpdateOptions{})
		return err
	})).To(Succeed())
}

func deleteService(name string) {
	GinkgoHelper()
	Expect(services().Delete(background, name, metav1.DeleteOptions{})).To(Succeed())
}

// address is "" while the Service has none, and "gone" once it is.
func address(name string) func() string {
	return func() string {
		service, err := services().Get(background, name, metav1.GetOptions{})
		switch {
		case apierrors.IsNotFound(err):
			return "gone"
		case err != nil || len(service.Status.LoadBalancer.Ingress) == 0:
			return ""
		}
		return service.Status.LoadBalancer.Ingress[0].IP
	}
}

func awaitAddress(name string) string {
	GinkgoHelper()
	Eventually(address(name)).ShouldNot(BeEmpty())
	return address(name)()
}

func expectEvent(service *corev1.Service, reason, words string) {
	GinkgoHelper()
	Eventually(func() []corev1.Event {
		selector := "reason=" + reason + ",involvedObject.uid=" + string(service.UID)
		return Must(suite.Cluster.Client.CoreV1().Events(service.Namespace).List(background, metav1.ListOptions{FieldSelector: selector})).Items
	}).Should(ContainElement(HaveField("Message", ContainSubstring(words))), service.Name)
}

// ourBalancers and ourGroups leave out those of addOthers, which come first.
func ourBalancers() []*lbpb.NetworkLoadBalancer { return suite.Cloud.Balancers()[1:] }
func ourGroups() []*lbpb.TargetGroup            { return suite.Cloud.TargetGroups()[1:] }

func targets() (addresses []string) {
	for _, group := range ourGroups() {
		for _, target := range group.GetTargets() {
			addresses = append(addresses, target.GetAddress())
		}
	}
	return addresses
}

// nextHops has those of the routes that addOthers did not add, by prefix.
func nextHops() map[string]string {
	hops := map[string]string{}
	for _, route := range suite.Cloud.Routes(table)[3:] {
		hops[route.GetDestinationPrefix()] = route.GetNextHopAddress()
	}
	return hops
}

func addRoutes(routes ...*vpcpb.StaticRoute) {
	suite.Cloud.SetRoutes(table, append(suite.Cloud.Routes(table), routes...)...)
}

func ip(vm *fakecloud.VM) string { return vm.Target().GetAddress() }

// writesOf returns the writes to the cloud that an action leads to. It waits for the first.
func writesOf(action func()) []string {
	GinkgoHelper()
	before := len(suite.Cloud.NetworkWrites())
	action()
	Eventually(func() int { return len(suite.Cloud.NetworkWrites()) }).Should(BeNumerically(">", before))
	suite.AwaitListings(6)
	return suite.Cloud.NetworkWrites()[before:]
}
