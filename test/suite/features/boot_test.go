package features_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/yc-node/yc-node/test/harness"
	. "github.com/yc-node/yc-node/test/suite/support"
)

const (
	booting    = "yc-node/booting"
	bootTaints = "bootTaints: [{key: " + booting + ", effect: NoSchedule}]\n"
)

// inBoot returns the flags of an agent that runs in the boot of that ID.
func inBoot(id, config string) []string {
	GinkgoHelper()
	return []string{"--config=" + config, "--boot-id-file=" + suite.WriteFile("boot_id", id+"\n")}
}

// liftBootTaint removes it as another controller would, and waits for the agent to note that.
func liftBootTaint() {
	GinkgoHelper()
	suite.UpdateNode(worker, func(n *corev1.Node) { n.Spec.Taints = nil })
	Eventually(node).Should(HaveField("Annotations", HaveKeyWithValue(record, Not(ContainSubstring(booting)))))
}

var _ = Describe("A boot taint with no gate", Ordered, func() {
	var (
		agent  *harness.Program
		config string
	)

	It("takes the uninitialized taint's place in one write", func() {
		config = newConfig(bootTaints)
		agent = join(inBoot("first", config)...)
		Expect(node()).To(And(haveTaints(booting+":NoSchedule"), HaveField("Status.Conditions", HaveLen(1))))
		Eventually(suite.AgentWrites(worker)).Should(HaveLen(2))
	})

	It("outlasts a restart of the agent", func() {
		agent = restart(agent, inBoot("first", config)...)
		Expect(node()).To(HaveTaint(booting))
	})

	It("stays away once another controller removes it, also when the agent restarts", func() {
		liftBootTaint()
		agent = restart(agent, inBoot("first", config)...)
		Expect(node()).To(haveTaints())
	})

	It("returns at every boot", func() {
		for _, boot := range []string{"second", "third"} {
			liftBootTaint()
			agent = restart(agent, inBoot(boot, config)...)
			Expect(node()).To(haveTaints(booting + ":NoSchedule"))
		}
		Eventually(suite.Messages(worker, "NodeUpdated")).Should(ContainElement(ContainSubstring("at boot")))
	})

	It("leaves when it is no longer declared", func() {
		save(config, "{}\n")
		Eventually(node, promptly).Should(And(haveTaints(), lackAnnotation(record)))
	})
})

var _ = Describe("A boot taint that is first declared", func() {
	// A kubelet reports the boot that it runs in.
	runningSince := func(boot string) {
		GinkgoHelper()
		options := harness.InitializedOn(vm)
		options.Customize = func(n *corev1.Node) { n.Status.NodeInfo.BootID = boot }
		suite.RegisterNode(options)
	}

	It("on a working Node waits for the next boot", func() {
		runningSince("first")
		config := newConfig("{}\n")
		agent := suite.StartAgent(vm, inBoot("first", config)...)
		Eventually(agent.Ready).Should(Succeed())
		save(config, bootTaints+"labels: {reloaded: yes}\n")
		Eventually(node).Should(And(HaveLabel("reloaded", "yes"), haveTaints()))

		restart(agent, inBoot("second", config)...)
		Expect(node()).To(HaveTaint(booting))
	})

	It("in a boot that the kubelet has yet to report is placed at once", func() {
		runningSince("first")
		suite.StartAgent(vm, inBoot("second", newConfig(bootTaints))...)
		Eventually(node).Should(HaveTaint(booting))
	})

	It("under a reserved key keeps a new Node uninitialized", func() {
		register()
		suite.StartAgent(vm, "--config="+newConfig("bootTaints: [{key: node.kubernetes.io/booting, effect: NoSchedule}]"))
		suite.ExpectWarning(worker, "TaintNotApplied", "node.kubernetes.io/booting", "allowedKeys")
		Expect(node()).To(HaveTaint(harness.UninitializedTaint))
	})
})
