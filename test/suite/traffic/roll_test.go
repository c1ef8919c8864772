package traffic_test

import (
	"context"
	"sync/atomic"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	lbpb "github.com/yandex-cloud/go-genproto/yandex/cloud/loadbalancer/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/yc-node/yc-node/test/fakecloud"
	. "github.com/yc-node/yc-node/test/suite/support"
)

var _ = Describe("A roll cuts no traffic", func() {
	DescribeTable("to an ingress DaemonSet on two queued Nodes, whose pods start late", func(policy corev1.ServiceExternalTrafficPolicy, maxReboots string) {
		first, second, other := add("ingress-1", forIngress), add("ingress-2", forIngress), add("other")
		suite.DeployDaemonSet("web", "{pool: ingress}", 2)
		expose(policy, first, second, other)
		start("--max-reboots=" + maxReboots)
		healthy := []Machine{first, second}
		if policy == cluster {
			healthy = append(healthy, other)
		}
		expectNoOutage := keepRequesting(awaitBalancer(healthy...))
		first.Kubelet.HoldPods()
		second.Kubelet.HoldPods()
		suite.RequestReboot("ingress-1", "ingress-2")

		Eventually(func() int { return first.Boots() + second.Boots() }).ShouldNot(BeZero())
		suite.ExpectThroughListings(10, restarts, Equal(1))
		first.Kubelet.ReleasePods()
		second.Kubelet.ReleasePods()
		suite.ExpectRebooted(first.VM, second.VM)
		expectNoOutage()
	}, Entry("behind a Local Service", local, "1"), Entry("also with room for two reboots", local, "2"), Entry("or behind a Cluster Service", cluster, "2"))

	It("to a Local Service with both of its pods on the Node, and no budget", func() {
		worker := add("worker")
		suite.Deploy("web", 2, "")
		other := add("other")
		other.Kubelet.HoldPods()
		expose(local, worker, other)
		start()
		expectNoOutage := keepRequesting(awaitBalancer(worker))
		suite.RequestReboot("worker")

		Eventually(suite.Pods("app=web")).Should(ContainElement(HaveField("Spec.NodeName", "other")))
		suite.ExpectThroughListings(10, suite.ReadyPods("app=web"), ConsistOf("worker"))
		other.Kubelet.ReleasePods()
		suite.ExpectRebooted(worker.VM)
		expectNoOutage()
	})

	It("to a Local Service whose first pod is still ending on the Node, since kube-proxy would fall back to that one", func() {
		worker := add("worker")
		suite.Deploy("web", 2, "")
		pods := Must(suite.Pods("app=web")())
		setFinalizers := func(list string) {
			for _, pod := range pods {
				suite.Kubectl("patch", "pod", pod.Name, `--patch={"metadata":{"finalizers":`+list+`}}`)
			}
		}
		setFinalizers(`["example.com/ending"]`)
		other := add("other")
		expose(local, worker, other)
		start()
		awaitBalancer(worker)
		suite.RequestReboot("worker")

		awaitBalancer(worker, other)
		// Longer than a replacement may take to show, which holds the pod too.
		suite.ExpectThroughListings(50, suite.ReadyPods("app=web"), ConsistOf("worker", "other"))
		setFinalizers("null")
		suite.ExpectRebooted(worker.VM)
	})

	It("to a Local Service whose other pod has gone to a Node that is no target, and says what it waits for", func() {
		worker := add("worker", forIngress)
		suite.Deploy("web", 2, "")
		spare, empty := add("spare"), add("empty", forIngress)
		suite.Kubectl("cordon", "empty")
		expose(local, worker, spare, empty)
		start("--load-balancer-node-selector=pool=ingress", "--drain-timeout=8s")
		expectNoOutage := keepRequesting(awaitBalancer(worker))
		suite.RequestReboot("worker")

		suite.ExpectWarning("worker", "DrainTimedOut", "default/web", "not on healthy targets")
		Expect(suite.ReadyPods("app=web")()).To(ConsistOf("worker", "spare"))
		expectNoOutage()
	})

	It("when one of the two Nodes that a selector makes targets is stopped, and says what it waits for", func() {
		live, stopped, other := add("ingress-1", forIngress), add("ingress-2", forIngress), add("other")
		suite.Deploy("web", 1, "other")
		expose(cluster, live, stopped, other)
		stopped.Stop()
		start("--load-balancer-node-selector=pool=ingress", "--boot-timeout=2s")
		expectNoOutage := keepRequesting(awaitBalancer(live))
		suite.RequestReboot("ingress-1")

		suite.ExpectWarning("ingress-1", "RebootHeld", "default/web")
		Expect(restarts()).To(BeZero())
		stopped.Start()
		suite.ExpectRebooted(live.VM)
		expectNoOutage()
	})

	It("to a zone whose last target goes, since the restart waits until the balancer has given the zone up", func() {
		const zone, delay = "ru-central1-b", 3 * time.Second
		suite.Cloud.AddSubnet("second", fakecloud.DefaultNetwork, zone)
		alone, other := suite.AddPodHost(fakecloud.Spec{Name: "alone", Zone: zone, NICs: []fakecloud.NIC{{Subnet: "second"}}}), add("other")
		suite.Deploy("web", 1, "other")
		expose(cluster, alone, other)
		start("--balancer-zone-delay=" + delay.String())
		awaitBalancer(alone, other)
		var removed, restarted atomic.Pointer[time.Time]
		suite.Cloud.SetHooks(fakecloud.Hooks{Before: func(_ context.Context, call fakecloud.Call) error {
			switch call.Method {
			case lbpb.TargetGroupService_Update_FullMethodName:
				removed.CompareAndSwap(nil, new(time.Now()))
			case fakecloud.RestartVM:
				restarted.CompareAndSwap(nil, new(time.Now()))
			default:
			}
			return nil
		}})
		suite.RequestReboot("alone")

		suite.ExpectRebooted(alone.VM)
		Expect(restarted.Load().Sub(*removed.Load())).To(BeNumerically(">=", delay))
	})
})
