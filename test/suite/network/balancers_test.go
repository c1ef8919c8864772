package network_test

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"syscall"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	lbpb "github.com/yandex-cloud/go-genproto/yandex/cloud/loadbalancer/v1"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/yc-node/yc-node/test/fakecloud"
	"github.com/yc-node/yc-node/test/harness"
	. "github.com/yc-node/yc-node/test/suite/support"
)

// keepRequesting waits until a balancer answers, and then asks it without pause. The function that it returns expects no failure.
func keepRequesting(hostAndPort string) (stop func()) {
	GinkgoHelper()
	Eventually(suite.Cloud.Fetch).WithArguments(background, hostAndPort).Should(HavePrefix("worker-"))
	ctx, cancel := context.WithCancel(background)
	DeferCleanup(cancel)
	failures := make(chan error, 1)
	cloud := suite.Cloud
	go func() {
		var err error
		for err == nil && ctx.Err() == nil {
			_, err = cloud.Fetch(background, hostAndPort)
			time.Sleep(2 * time.Millisecond)
		}
		failures <- err
	}()
	return func() {
		GinkgoHelper()
		cancel()
		Expect(<-failures).To(Succeed())
	}
}

// addDeckhouses leaves what that CCM makes for the Service "web", at a dynamic address.
func addDeckhouses(vms ...*fakecloud.VM) *corev1.Service {
	GinkgoHelper()
	service := addService("web", func(s *corev1.Service) { s.Finalizers = []string{finalizer} })
	service.Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{{IP: "203.0.113.7"}}
	Must(services().UpdateStatus(background, service, metav1.UpdateOptions{}))
	group := &lbpb.TargetGroup{Name: "prod" + fakecloud.DefaultNetwork}
	for i, vm := range vms {
		group.Targets = append(group.Targets, vm.Target())
		addRoutes(fakecloud.Route(fmt.Sprintf("10.244.%d.0/24", i+1), ip(vm), nodeLabel, vm.Name()))
	}
	suite.Cloud.PutTargetGroup(group)
	check := &lbpb.HealthCheck{Name: "kube-health-check", Interval: durationpb.New(2 * time.Second), Timeout: durationpb.New(time.Second), HealthyThreshold: 2, UnhealthyThreshold: 2}
	check.SetHttpOptions(&lbpb.HealthCheck_HttpOptions{Port: 10256, Path: "/healthz"})
	suite.Cloud.PutBalancer(&lbpb.NetworkLoadBalancer{
		Name: ("a" + strings.ReplaceAll(string(service.UID), "-", ""))[:32], Type: lbpb.NetworkLoadBalancer_EXTERNAL, AllowZonalShift: true,
		Listeners:            []*lbpb.Listener{{Name: "tcp-81", Address: "203.0.113.7", Port: 80, TargetPort: 30080, Protocol: lbpb.Listener_TCP}},
		AttachedTargetGroups: []*lbpb.AttachedTargetGroup{{TargetGroupId: group.GetId(), HealthChecks: []*lbpb.HealthCheck{check}}},
	})
	return service
}

var _ = Describe("A load balancer", func() {
	It("is made for a Service, follows the Nodes through its group alone, and goes with its Service", func() {
		addNode(1)
		controller := start()
		addService("other", nil, "yandex.cloud/load-balancer-type", "internal", "yandex.cloud/subnet-id", fakecloud.DefaultSubnet)
		service := addService("web", nil)
		keepRequesting(awaitAddress("web") + ":80")()
		awaitAddress("other")
		expectEvent(service, "BalancerCreated", "external")
		Expect(ourBalancers()).To(ContainElement(HaveField("Type", lbpb.NetworkLoadBalancer_INTERNAL)))
		Eventually(Metric(controller, "yc_node_controller_objects", "controller=load-balancers", "state=ready")).Should(Equal(2.0))

		groupAndTable := ConsistOf(MatchRegexp("^Update group .*: targets$"), HavePrefix("Update table"))
		Expect(writesOf(func() { addNode(2) })).To(groupAndTable)
		Expect(writesOf(func() { suite.DeleteNode("worker-2") })).To(groupAndTable)

		deleteService("web")
		patch("other", `{"spec":{"type":"ClusterIP"}}`)
		Eventually(address("web")).Should(Equal("gone"))
		Eventually(ourGroups).Should(BeEmpty())
		Expect(ourBalancers()).To(BeEmpty())
		Eventually(func() []string { return Must(services().Get(background, "other", metav1.GetOptions{})).Finalizers }).Should(BeEmpty())
	})

	It("fails no request through an adoption, an added port, a changed check, a change of leader and a rolling reboot", func() {
		suite.Cloud.GrantRoles(fakecloud.DefaultAccount, fakecloud.DefaultFolder, fakecloud.Operator)
		vms := []*fakecloud.VM{addNode(1), addNode(2), addNode(3)}
		addDeckhouses(vms...)
		stop := keepRequesting("203.0.113.7:80")
		var leader *harness.Program

		Expect(writesOf(func() { leader = start() })).To(ConsistOf(MatchRegexp("group.*: labels$"), MatchRegexp("balancer.*: labels$"), HavePrefix("Update table")))
		Expect(writesOf(func() { patch("web", `{"spec":{"ports":[{"name":"2","port":81,"nodePort":30081}]}}`) })).To(ConsistOf(HaveSuffix(": listener_specs")))
		keepRequesting("203.0.113.7:81")()
		Expect(writesOf(func() {
			patch("web", `{"metadata":{"annotations":{"yandex.cloud/load-balancer-healthcheck-interval":"5s"}}}`)
		})).To(ConsistOf(HaveSuffix(": attached_target_groups")))

		start("--controllers=reboots")
		Expect(leader.Signal(syscall.SIGTERM)).To(Succeed())
		// Slow enough that a restart which did not wait for its target to leave would come first.
		suite.Cloud.SetOperationTime(1500 * time.Millisecond)
		suite.Kubectl("annotate", "nodes", "worker-1", "worker-2", "yc-node/reboot=kernel")
		for _, name := range []string{"worker-1", "worker-2"} {
			Eventually(suite.Messages(name, "RebootFinished")).WithTimeout(time.Minute).Should(HaveLen(1))
		}
		Eventually(targets).Should(HaveLen(3))
		stop()
		Expect(address("web")()).To(Equal("203.0.113.7"))
		Expect(ourBalancers()).To(ConsistOf(HaveField("AllowZonalShift", true)))
	})

	It("keeps an excluded Node until the one that replaces it has passed its checks", func() {
		addNode(1)
		second := addNode(2)
		exclude("worker-2", "true")
		addService("web", nil)
		leader := start()
		stop := keepRequesting(awaitAddress("web") + ":80")
		Expect(leader.Signal(syscall.SIGTERM)).To(Succeed())
		Finished(leader)
		exclude("worker-1", "true")
		exclude("worker-2", "false")
		start()
		Eventually(targets).WithTimeout(time.Minute).Should(ConsistOf(ip(second)))
		stop()
	})

	It("has a plan that lists exactly the writes of a migration, and a dry run that makes none", func() {
		addDeckhouses(addNode(1))
		addNode(2)
		patch("web", `{"spec":{"ports":[{"name":"2","port":81}]}}`)
		suite.Cloud.ReserveAddress("203.0.113.8")
		addService("new", func(s *corev1.Service) { s.Spec.LoadBalancerIP = "203.0.113.8" })
		dryRun := start("--dry-run")
		Eventually(dryRun.Logs).Should(ContainSubstring("Dry run, nothing written: Will adopt the load balancer"))
		dryRun.Kill()
		var plan struct {
			Rows []struct{ Change, Message string }
		}
		Expect(json.Unmarshal([]byte(run("plan", "--output=json").Stdout()), &plan)).To(Succeed())
		Expect(suite.Cloud.NetworkWrites()).To(BeEmpty())
		// A plan and a log differ in the tense of their first verb alone.
		afterVerb := func(message string) string { return strings.SplitN(message, " ", 2)[1] }
		var planned []string
		for _, row := range plan.Rows {
			Expect(row.Message).To(HavePrefix("Will "))
			planned = append(planned, row.Change+": "+afterVerb(strings.TrimPrefix(row.Message, "Will ")))
		}

		controller := start()
		made := func() (changes []string) {
			for _, record := range controller.LogRecords("") {
				if record.Reason != "" {
					changes = append(changes, record.Reason+": "+afterVerb(record.Message))
				}
			}
			return changes
		}
		Eventually(made).Should(ConsistOf(planned))
		suite.AwaitListings(5)
		Expect(made()).To(ConsistOf(planned))
		Expect(suite.Cloud.NetworkWrites()).To(HaveLen(6))
		Expect(run("plan").ExitCode()).To(BeZero())
	})

	It("keeps its address and type, and gives the steps to change them", func() {
		service := addDeckhouses(addNode(1))
		patch("web", `{"spec":{"loadBalancerIP":"203.0.113.9"}}`)
		start()
		expectEvent(service, "AddressKept", "keeps 203.0.113.7")
		patch("web", `{"metadata":{"annotations":{"yandex.cpi.flant.com/listener-subnet-id":"`+fakecloud.DefaultSubnet+`"}},"spec":{"ports":[{"name":"2","port":81}]}}`)
		suite.AwaitListings(5)
		Expect(run("plan").Stdout()).To(ContainSubstring("another type"))
		Expect(ourBalancers()[0].GetListeners()).To(ConsistOf(HaveField("Address", "203.0.113.7")))
	})

	It("comes back after someone deletes it, at its address if that was reserved", func() {
		addNode(1)
		service := addService("web", nil)
		start()
		dynamic := awaitAddress("web")
		suite.Cloud.DeleteBalancer(ourBalancers()[0].GetId())
		expectEvent(service, "AddressChanged", dynamic)

		reserved := address("web")()
		suite.Cloud.ReserveAddress(reserved)
		writesOf(func() { suite.Cloud.DeleteBalancer(ourBalancers()[0].GetId()) })
		Expect(ourBalancers()[0].GetListeners()[0].GetAddress()).To(Equal(reserved))
	})

	It("is left with no groups under protection, in a pause, and when its Service vanishes", func() {
		addNode(1)
		protected, paused := addService("protected", nil), addService("paused", nil)
		addService("vanished", nil)
		leader := start()
		for _, name := range []string{"protected", "paused", "vanished"} {
			awaitAddress(name)
		}
		Expect(leader.Signal(syscall.SIGTERM)).To(Succeed())
		Finished(leader)
		for _, balancer := range ourBalancers() {
			changed := proto.CloneOf(balancer)
			changed.DeletionProtection = balancer.GetLabels()["yc-node-service"] == string(protected.UID)
			suite.Cloud.PutBalancer(changed)
		}
		Expect(suite.Cluster.SetPaused(background, true)).To(Succeed())
		patch("vanished", `{"metadata":{"finalizers":null}}`)
		for _, name := range []string{"protected", "paused", "vanished"} {
			deleteService(name)
		}

		controller := start()
		Eventually(ourBalancers).Should(And(HaveLen(3), HaveEach(HaveField("AttachedTargetGroups", BeEmpty()))))
		expectEvent(paused, "BalancerLeft", "yc-node/pause")
		Eventually(address("protected")).Should(Equal("gone"))
		Expect(suite.Cluster.SetPaused(background, false)).To(Succeed())
		Eventually(address("paused")).Should(Equal("gone"))
		Eventually(Metric(controller, "yc_node_controller_warnings", "reason=BalancerLeft")).Should(Equal(2.0))
		Expect(ourBalancers()).To(HaveLen(2))
	})

	It("splits its targets by subnet, skips those that it cannot have, and cleans up an empty group", func() {
		first, taken, takenElsewhere := addNode(1), addNode(2), addNode(3)
		suite.Cloud.AddSubnet("second", fakecloud.DefaultNetwork, fakecloud.DefaultZone)
		suite.Cloud.AddSubnet("stray", "other-network", fakecloud.DefaultZone)
		second, _ := suite.AddMachine(fakecloud.Spec{Name: "x-second", NICs: []fakecloud.NIC{{Subnet: "second"}}})
		suite.AddMachine(fakecloud.Spec{Name: "a-stray", NICs: []fakecloud.NIC{{Subnet: "stray"}}})
		suite.AddMachine(fakecloud.Spec{Name: "foreign"}, func(o *harness.KubeletOptions) { o.ProviderID = "aws:///i-1" })
		gone, _ := suite.AddMachine(fakecloud.Spec{Name: "gone"})
		gone.Delete()
		theirs := others[3].(*lbpb.TargetGroup)
		theirs.Targets = []*lbpb.Target{taken.Target()}
		suite.Cloud.PutTargetGroup(theirs)
		suite.Cloud.PutTargetGroup(&lbpb.TargetGroup{Name: "unseen", FolderId: "another", Targets: []*lbpb.Target{takenElsewhere.Target()}})
		addService("web", nil)
		start()

		Eventually(targets).Should(ConsistOf(ip(first), ip(second)))
		Eventually(ourBalancers).Should(ConsistOf(HaveField("AttachedTargetGroups", HaveLen(2))))
		for node, words := range map[string]string{"worker-2": "prod-2", "worker-3": "not this cluster's", "a-stray": "no NIC in the network", "gone": "is not in the listing"} {
			Eventually(suite.Messages(node, "TargetSkipped")).Should(ContainElement(ContainSubstring(words)))
		}
		suite.DeleteNode("x-second")
		Eventually(ourGroups).Should(HaveLen(1))
	})

	It("is limited by a class, namespaces and a selector, and can check the NodePort", func() {
		first := addNode(1)
		addNode(2)
		addService("classless", nil)
		addService("web", func(s *corev1.Service) { s.Spec.LoadBalancerClass = new("example.com/yandex") })
		Expect(run("plan", "--load-balancer-namespaces=default").Stdout()).NotTo(ContainSubstring("service/"))
		start("--load-balancer-class=example.com/yandex", "--load-balancer-node-selector=kubernetes.io/hostname=worker-1", "--load-balancer-check=node-port")
		keepRequesting(awaitAddress("web") + ":80")()
		Expect(targets()).To(ConsistOf(ip(first)))
		Expect(ourBalancers()).To(HaveLen(1))
		Expect(ourBalancers()[0].GetAttachedTargetGroups()[0].GetHealthChecks()[0].GetTcpOptions().GetPort()).To(BeEquivalentTo(30080))
	})
})
