package pruner_test

import (
	"context"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/yc-node/yc-node/test/fakecloud"
	"github.com/yc-node/yc-node/test/harness"
	. "github.com/yc-node/yc-node/test/suite/support"
)

var _ = Describe("A Node with boot taints", func() {
	recordBoot := func(id string) {
		GinkgoHelper()
		s.Kubectl("annotate", "--overwrite", "node", "gated", `yc-node/managed={"version":1,"bootID":"`+id+`"}`)
	}
	addGated := func() (*fakecloud.VM, *harness.Kubelet) {
		GinkgoHelper()
		gated := s.AddNode("gated")
		s.UpdateNodeStatus("gated", func(n *corev1.Node) { n.Status.NodeInfo.BootID = "first" })
		recordBoot("first")
		return gated.VM, gated.Kubelet
	}

	It("keeps the shutdown taint until its agent has recorded the new boot, and is reported meanwhile", func(ctx context.Context) {
		vm, kubelet := addGated()
		plain := s.AddNode("plain")
		vm.SetStatus(fakecloud.Stopped)
		plain.SetStatus(fakecloud.Stopped)
		pruner := s.Run("--uninitialized-warning-after=1s")
		s.ExpectTold("gated", "ShutdownTaintAdded", "boot taints")
		s.ExpectTold("plain", "ShutdownTaintAdded")

		By("a start so quick that both Nodes are still Ready in their old boots")
		vm.SetStatus(fakecloud.Running)
		plain.SetStatus(fakecloud.Running)
		s.ExpectTold("plain", "ShutdownTaintRemoved")
		pruner.Outlast()
		Expect(s.Node("gated")()).To(HaveTaint(harness.ShutdownTaint))

		Expect(kubelet.Boot(ctx, "second")).To(Succeed())
		kubelet.Resume()
		s.ExpectTold("gated", "BootNotRecorded", "pods are kept off", "yc-node-agent doctor")
		pruner.Outlast()
		Expect(s.Node("gated")()).To(HaveTaint(harness.ShutdownTaint))

		recordBoot("second")
		s.ExpectTold("gated", "ShutdownTaintRemoved", "recorded this boot")
		Eventually(Metric(pruner.Program, "yc_node_pruner_warnings", "reason=BootNotRecorded")).Should(BeZero())
	})

	It("loses it under a new leader, which never saw the old boot, once its kubelet has lived on", func() {
		_, kubelet := addGated()
		s.Kubectl("taint", "node", "gated", harness.ShutdownTaint+":NoSchedule")
		s.Run().Outlast()
		Expect(s.Node("gated")()).To(HaveTaint(harness.ShutdownTaint))
		kubelet.Resume()
		s.ExpectTold("gated", "ShutdownTaintRemoved")
	})

	It("whose agent does not return from a reboot that no listing showed is reported, and the advice works", func(ctx context.Context) {
		_, kubelet := addGated()
		Expect(kubelet.Boot(ctx, "second")).To(Succeed())
		pruner := s.Run("--uninitialized-warning-after=1s")
		s.ExpectTold("gated", "BootNotRecorded", "gates are open", "kubectl annotate node gated yc-node/managed-")
		s.Kubectl("annotate", "node", "gated", "yc-node/managed-")
		Eventually(Metric(pruner.Program, "yc_node_pruner_warnings", "reason=BootNotRecorded")).Should(BeZero())
	})
})
