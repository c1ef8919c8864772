package network_test

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/yc-node/yc-node/test/fakecloud"
	"github.com/yc-node/yc-node/test/harness"
	. "github.com/yc-node/yc-node/test/suite/support"
)

var _ = Describe("Trouble", func() {
	It("is named on each Service, with the fix, and stops no other", func() {
		addNode(1)
		suite.Cloud.SetLimits(fakecloud.Limits{Routes: 256, Balancers: 2})
		mistyped := addService("mistyped", nil, "yandex.cloud/loadbalancer-type", "internal")
		ranges := addService("ranges", func(s *corev1.Service) { s.Spec.LoadBalancerSourceRanges = []string{"10.0.0.0/8"} })
		udp := addService("udp", func(s *corev1.Service) { s.Spec.Ports[0].Protocol = corev1.ProtocolUDP })
		start()
		expectEvent(mistyped, "ServiceRefused", "yandex.cloud/loadbalancer-type")
		expectEvent(ranges, "ServiceRefused", "loadBalancerSourceRanges")
		expectEvent(udp, "BalancerFailed", "support to turn UDP on")
		addService("web", nil)
		awaitAddress("web")
		expectEvent(addService("third", nil), "BalancerFailed", "Quotas page")

		deleteService("udp")
		Eventually(address("udp")).Should(Equal("gone"))
		suite.Cloud.SetLimits(fakecloud.Limits{Routes: 256, Balancers: 3})
		awaitAddress("third")
	})

	It("with a role is named on the Service, and by doctor", func() {
		addNode(1)
		const account = "aje0reader"
		suite.Cloud.Grant(account, fakecloud.DefaultFolder)
		asReader := func(command string) *harness.Program {
			return launch(harness.Launch{Command: command, Env: []string{"YANDEX_CLOUD_ACCESS_TOKEN=" + suite.Cloud.IssueIAMToken(account)}})
		}
		first := addService("first", nil)
		Expect(Finished(asReader("doctor")).Stdout()).To(And(MatchRegexp(`FAILED +routes .*vpc.privateAdmin`), MatchRegexp(`FAILED +load-balancers .*load-balancer.privateAdmin`)))
		asReader("")
		expectEvent(first, "BalancerFailed", "load-balancer.privateAdmin")

		suite.Cloud.GrantRoles(account, fakecloud.DefaultFolder, fakecloud.PrivateBalancerAdmin)
		Eventually(targets).Should(HaveLen(1))
		expectEvent(addService("second", nil), "BalancerFailed", "vpc.publicAdmin")
		Eventually(suite.Messages("worker-1", "RouteFailed")).Should(ContainElement(ContainSubstring("vpc.privateAdmin")))
	})

	It("that a migration could cause is found by doctor", func() {
		addDeckhouses(addNode(1))
		suite.Kubectl("apply", "--validate=false", "-f", suite.WriteFile("rivals.yaml", `
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata: {name: cloud-controller-manager, namespace: kube-system}
spec: {holderIdentity: control-1, renewTime: "`+time.Now().UTC().Format(metav1.RFC3339Micro)+`"}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: svclb-web, namespace: kube-system, labels: {svccontroller.k3s.cattle.io/svcname: web}}
spec: {selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {containers: [{name: a, image: a}]}}}
`))
		Expect(run("doctor").Stdout()).To(And(MatchRegexp(`WARNING +other-ccm .*control-1`), MatchRegexp(`WARNING +servicelb`), MatchRegexp(`WARNING +addresses .*203.0.113.7`)))
		suite.Kubectl("delete", "-n=kube-system", "lease/cloud-controller-manager", "daemonset/svclb-web")
		suite.Cloud.ReserveAddress("203.0.113.7")
		Expect(run("doctor").Stdout()).NotTo(MatchRegexp(`(WARNING|FAILED) +(other-ccm|servicelb|addresses|routes|load-balancers|rights)`))
	})

	It("with a setting is refused at once", func() {
		for bad, flag := range map[string]string{
			"--cluster-name=": "--cluster-name", "--cluster-cidr=0.0.0.0/0": "--cluster-cidr", "--cluster-cidr=10.244.0.0": "--cluster-cidr",
			"--load-balancer-node-selector=a b": "label selector", "--load-balancer-check=tcp": "node-port", "--folder-id=aaa,bbb": "--load-balancer-folder-id",
		} {
			controller := run("", bad)
			Expect(controller.ExitCode()).To(Equal(1), bad)
			Expect(controller.Logs()).To(ContainSubstring(flag))
		}
	})
})

// writesOfALife are: the table, the condition, the finalizer, the group, the balancer, the
// address, and the removal of the balancer, the group and the finalizer.
const writesOfALife = 9

var _ = Describe("Nothing is leaked or doubled", func() {
	// live takes a Service from start to end, with a fault once the nth write has been made.
	live := func(n int64, kills bool) {
		vm := addNode(1)
		suite.Cloud.SetFaults(fakecloud.Faults{QueueWrites: true, HideCreating: true})
		suite.Cloud.SetOperationTime(300 * time.Millisecond)
		proxy, started := suite.StartProxy(identity), make(chan *harness.Program, 1)
		var writes atomic.Int64
		wrote := func() error {
			switch {
			case writes.Add(1) != n:
				return nil
			case kills:
				return (<-started).Signal(syscall.SIGKILL)
			}
			return status.Error(codes.Unavailable, "the reply is lost")
		}
		proxy.SetHooks(harness.ProxyHooks{After: func(_ context.Context, r harness.ProxyRequest) error {
			if r.Method != http.MethodPatch {
				return nil
			}
			return wrote()
		}})
		suite.Cloud.SetHooks(fakecloud.Hooks{After: func(_ context.Context, call fakecloud.Call) error {
			if !call.Method.IsWrite() {
				return nil
			}
			return wrote()
		}})
		addService("web", nil)
		first := launch(harness.Launch{Kubeconfig: proxy.Kubeconfig, Args: []string{"--leader-elect=false"}})
		started <- first
		replace := sync.OnceFunc(func() { start("--leader-elect=false") })
		await := func(state func() bool) {
			GinkgoHelper()
			Eventually(func() bool {
				if !first.Running() {
					replace()
				}
				return state()
			}).Should(BeTrue())
		}

		await(func() bool { return address("web")() != "" })
		deleteService("web")
		await(func() bool { return address("web")() == "gone" && len(ourGroups()) == 0 })
		Expect(writes.Load()).To(BeNumerically(">=", n))
		Expect(ourBalancers()).To(BeEmpty())
		Expect(nextHops()).To(Equal(map[string]string{"10.244.1.0/24": ip(vm)}))
		Expect(suite.Cloud.NetworkWrites()).To(ConsistOf(
			HavePrefix("Update table"), HavePrefix("Create group"), HavePrefix("Create balancer"), HavePrefix("Delete balancer"), HavePrefix("Delete group"),
		))
	}
	for n := range int64(writesOfALife) {
		It(fmt.Sprintf("by a SIGKILL after write %d", n+1), func() { live(n+1, true) })
		It(fmt.Sprintf("when the reply to write %d is lost", n+1), func() { live(n+1, false) })
	}

	It("when a Service is deleted while a dead leader's create is not yet listed", func() {
		addNode(1)
		addService("web", nil)
		suite.Cloud.SetFaults(fakecloud.Faults{HideCreating: true})
		suite.Cloud.SetOperationTime(1500 * time.Millisecond)
		first := start("--leader-elect=false")
		Eventually(suite.Cloud.NetworkWrites).Should(ContainElement(HavePrefix("Create balancer")))
		first.Kill()
		deleteService("web")
		start("--leader-elect=false")
		Eventually(address("web")).Should(Equal("gone"))
		Expect(suite.Cloud.NetworkWrites()).To(ContainElement(HavePrefix("Delete balancer")))
	})
})
