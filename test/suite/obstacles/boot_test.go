package obstacles_test

import (
	"context"
	"strings"
	"sync"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/yc-node/yc-node/test/fakecloud"
	"github.com/yc-node/yc-node/test/harness"
	. "github.com/yc-node/yc-node/test/suite/support"
)

var _ = Describe("A bad boot", func() {
	It("that leaves a DaemonSet's pod down spreads to no other Node, and the Warning names the pod", func() {
		first, second := suite.AddWithKubelet("worker-1"), suite.AddWithKubelet("worker-2")
		suite.DeployDaemonSet("cni", "{}", 2)
		first.Kubelet.HoldPods()
		suite.RequestReboot("worker-1", "worker-2")
		controller := suite.Start("--boot-timeout=2s")

		suite.ExpectWarning("worker-1", "BootTimedOut", "default/cni")
		suite.ExpectStanding(controller, "BootTimedOut", 5)
		Expect(suite.Events("worker-2", "DrainStarted")()).To(BeEmpty())
		first.Kubelet.ReleasePods()
		suite.ExpectRebooted(first.VM, second.VM)
	})

	It("that the agent holds, as for a typo in its config, spreads to no other Node", func() {
		first, second := suite.AddWithKubelet("worker-1"), suite.AddWithKubelet("worker-2")
		suite.Kubectl("taint", "node", "worker-1", "yc-node/hold=config-invalid:NoSchedule")
		suite.RequestReboot("worker-1", "worker-2")
		controller := suite.Start("--boot-timeout=2s")

		suite.ExpectWarning("worker-1", "BootTimedOut", "yc-node/hold")
		suite.ExpectStanding(controller, "BootTimedOut", 5)
		Expect(suite.Events("worker-2", "DrainStarted")()).To(BeEmpty())
		suite.Kubectl("taint", "node", "worker-1", "yc-node/hold-")
		suite.ExpectRebooted(first.VM, second.VM)
	})

	It("is not hidden by a pod's status from before the restart", func(ctx context.Context) {
		first := suite.AddWithKubelet("worker-1", func(o *harness.KubeletOptions) { o.StalePods = true })
		suite.Add("worker-2")
		suite.DeployDaemonSet("cni", "{}", 2)
		first.Kubelet.HoldPods()
		suite.RequestReboot("worker-1", "worker-2")
		// The kubelet corrects the status just after the controller's first look at the uncordoned Node's pods.
		proxy, correct := suite.StartProxy(suite.Identity), sync.OnceValue(func() error { return first.Kubelet.StopPods(ctx) })
		proxy.SetHooks(harness.ProxyHooks{After: func(ctx context.Context, r harness.ProxyRequest) error {
			if first.Boots() == 0 || !strings.Contains(r.Query.Get("fieldSelector"), "spec.nodeName=worker-1") {
				return nil
			}
			node, err := suite.Cluster.Node(ctx, "worker-1")
			if err != nil || node.Spec.Unschedulable {
				return err
			}
			return correct()
		}})
		suite.Launch(harness.Launch{Kubeconfig: proxy.Kubeconfig, Args: []string{"--reboot-settle=1s", "--boot-timeout=3s"}})

		suite.ExpectWarning("worker-1", "BootTimedOut", "default/cni")
		Expect(suite.Events("worker-2", "DrainStarted")()).To(BeEmpty())
	})
})

var _ = Describe("A restart", func() {
	var worker Machine
	BeforeEach(func() {
		worker = suite.AddWithKubelet("worker")
		suite.RequestReboot("worker")
	})

	It("that is reported as failed, although the VM is booting, is not made again", func(ctx context.Context) {
		suite.Cloud.SetFaults(fakecloud.Faults{MisreportRestarts: true})
		// As with a real kubelet, the Node stays Ready in its old boot for a while.
		worker.OnPower(func(bool) { worker.Kubelet.Stop() })
		suite.Start("--boot-timeout=1s")

		Eventually(worker.Boots).Should(Equal(1))
		suite.ExpectThroughListings(20, suite.Restarts, Equal(1))
		Expect(worker.Kubelet.Boot(ctx, "boot-1")).To(Succeed())
		suite.ExpectRebooted(worker.VM)
		Expect(suite.Restarts()).To(Equal(1))
	})

	It("that has really failed is made again, once the kubelet has shown that it lives on in the old boot", func() {
		suite.Cloud.SetFaults(fakecloud.Faults{FailRestarts: true})
		suite.Start("--boot-timeout=1s")

		suite.ExpectWarning("worker", "RestartFailed", "Internal error")
		suite.Cloud.SetFaults(fakecloud.Faults{})
		suite.ExpectRebooted(worker.VM)
	})

	It("whose operation does not end gets a Warning, and is not made again", func() {
		suite.Cloud.SetFaults(fakecloud.Faults{StallOperations: true})
		controller := suite.Start("--interval=100ms")

		Eventually(Warnings(controller, "OperationStuck")).Should(Equal(1.0))
		suite.Cloud.SetFaults(fakecloud.Faults{})
		suite.ExpectRebooted(worker.VM)
		Expect(suite.Restarts()).To(Equal(1))
		Eventually(Warnings(controller, "OperationStuck")).Should(BeZero())
	})
})
