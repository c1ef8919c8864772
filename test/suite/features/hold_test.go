package features_test

import (
	"os"
	"syscall"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	corev1 "k8s.io/api/core/v1"

	"github.com/yc-node/yc-node/test/harness"
)

const (
	heldForShutdown = "yc-node/hold=shutting-down:NoSchedule"
	heldForConfig   = "yc-node/hold=config-invalid:NoSchedule"
)

var _ = Describe("A Node with boot taints", func() {
	var (
		bus     *systemBus
		config  string
		agent   *harness.Program
		notices *gbytes.Buffer
	)
	startIn := func(boot string) {
		GinkgoHelper()
		var socket string
		socket, notices = suite.ListenAsSystemd()
		agent = suite.LaunchAgent(vm, harness.Launch{Args: inBoot(boot, config), Env: append(bus.env(), socket)})
	}
	reboot := func() {
		GinkgoHelper()
		Expect(agent.Stop()).To(Succeed())
		bus.stop()
		bus = newSystemBus()
		bus.start()
		startIn("second")
	}
	BeforeEach(func() {
		bus, config = newSystemBus(), newConfig(unitGate)
		bus.start()
		bus.set("containerd.service", "active")
		suite.RegisterNode(harness.KubeletOptions{Name: worker, BootID: "first"})
		startIn("first")
		Eventually(notices).Should(gbytes.Say("is initialized"))
		Eventually(bus.askedAboutShutdown).ShouldNot(BeZero())
	})

	DescribeTable("takes no pod from an orderly shutdown to its gates", func(shutDown func()) {
		shutDown()
		Eventually(node, promptly).Should(haveTaints(heldForShutdown))
		Expect(agent.Stop()).To(Succeed())
		Expect(suite.Cluster.ForgetRequests()).To(Succeed())

		reboot()
		Eventually(node).Should(And(haveTaints(booting+":NoSchedule"), beWaitingFor(ContainSubstring("containerd"))))
		Eventually(suite.AgentWrites(worker)).Should(HaveExactElements("nodes", "nodes/status"), "one write swaps the taints")
		Eventually(notices).Should(gbytes.Say(`STATUS=pods are kept off the Node worker-1\. .*containerd`))
		Expect(string(notices.Contents())).NotTo(ContainSubstring("initialized"))
		bus.set("containerd.service", "active")
		Eventually(notices).Should(gbytes.Say("is initialized"))
	},
		Entry("that logind announces", func() { bus.prepareForShutdown(true) }),
		Entry("that it announces on a bus that was restarted", func() {
			bus.stop()
			bus.start()
			bus.prepareForShutdown(true)
		}),
		Entry("that is so quick that nobody is left to confirm it", func() {
			bus.stopAnswering()
			bus.announce(true)
		}),
		Entry("whose first sign is that the agent is stopped", func() {
			bus.beginStopping()
			Expect(agent.Stop()).To(Succeed())
		}),
		Entry("that only the kubelet tells of", func() {
			bus.stop()
			suite.UpdateNodeStatus(worker, func(n *corev1.Node) {
				n.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionFalse, Message: "node is shutting down"}}
			})
		}),
	)

	It("takes pods again when the shutdown is called off", func() {
		bus.prepareForShutdown(true)
		Eventually(node, promptly).Should(haveTaints(heldForShutdown))
		bus.prepareForShutdown(false)
		Eventually(node, promptly).Should(haveTaints())
	})

	It("keeps the hold across a restart of the agent, and loses it when logind forgets the shutdown with no signal", func() {
		bus.prepareForShutdown(true)
		Eventually(node, promptly).Should(haveTaints(heldForShutdown))
		Expect(agent.Stop()).To(Succeed())
		Expect(suite.Cluster.ForgetRequests()).To(Succeed())
		Expect(bus.daemon.Signal(syscall.SIGSTOP)).To(Succeed())
		startIn("first")
		Eventually(notices).Should(gbytes.Say("STATUS=pods are kept off"))
		Expect(bus.daemon.Signal(syscall.SIGCONT)).To(Succeed())
		Consistently(suite.AgentWrites(worker), aMoment).Should(BeEmpty())

		bus.setPreparing(false)
		Eventually(node, promptly).Should(haveTaints())
	})

	It("fails closed at a boot with an emptied config, until that says it declares nothing", func() {
		Expect(agent.Stop()).To(Succeed())
		save(config, "\n")
		reboot()
		Eventually(node).Should(haveTaints(heldForConfig))
		suite.ExpectWarning(worker, "ConfigInvalid", "is empty", "write {}")
		save(config, "{}")
		Eventually(node, promptly).Should(haveTaints())
	})

	It("is not tainted by a signal that logind does not confirm, or by a stop of the agent alone", func() {
		asked := bus.askedAboutShutdown()
		bus.announce(true)
		Eventually(bus.askedAboutShutdown).Should(BeNumerically(">", asked))
		Expect(agent.Stop()).To(Succeed())
		Expect(node()).To(haveTaints())
	})

	It("lets go of the bus once it has none", func() {
		save(config, "{}")
		Eventually(bus.clients).Should(BeZero())
	})

	It("fails closed at a boot with a typo in its config, says why, and still gets its address", func() {
		Expect(agent.Stop()).To(Succeed())
		save(config, unitGate+"lables: {}\n")
		vm.SetPublicIP("203.0.113.9")
		reboot()
		Eventually(node).Should(And(haveTaints(heldForConfig), HaveField("Status.Addresses", ContainElement(HaveField("Address", "203.0.113.9")))))
		suite.ExpectWarning(worker, "ConfigInvalid", "line 3: lables", "takes no pods")
		Eventually(notices).Should(gbytes.Say(`READY=1;STATUS=ConfigInvalid: .*line 3: lables`))
		Expect(agent.Ready()).To(MatchError(ContainSubstring("503")))

		By("an editor that empties the file before it writes")
		Expect(os.Truncate(config, 0)).To(Succeed())
		suite.ExpectWarning(worker, "ConfigInvalid", "is empty")
		Expect(node()).To(haveTaints(heldForConfig))

		save(config, unitGate)
		Eventually(node, promptly).Should(haveTaints(booting + ":NoSchedule"))
		Eventually(agent.Ready).Should(Succeed())
	})

	It("goes on working with a typo that is made while it runs, and its status says so", func() {
		save(config, "lables: {}\n")
		Eventually(notices).Should(gbytes.Say(`STATUS=ConfigInvalid: .*last good one`))
		Expect(agent.Stop()).To(Succeed())
		startIn("first")
		suite.ExpectWarning(worker, "ConfigInvalid", "takes no pods")
		Expect(node()).To(haveTaints())
	})
})
