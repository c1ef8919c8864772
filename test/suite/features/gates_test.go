package features_test

import (
	"context"
	"syscall"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/yc-node/yc-node/test/fakecloud"
	"github.com/yc-node/yc-node/test/harness"
	. "github.com/yc-node/yc-node/test/suite/support"
)

const (
	gatesWaiting = "yc-node/GatesWaiting"
	unitGate     = bootTaints + "gates: {units: [containerd.service]}\n"
	nicGate      = bootTaints + "gates: {nics: true}\n"

	firstMAC, secondMAC = "d0:0d:00:00:00:01", "d0:0d:00:00:00:02"
)

func beWaitingFor(message OmegaMatcher) OmegaMatcher {
	return And(BeInitialized(), HaveTaint(booting), haveConditionSaying(gatesWaiting, corev1.ConditionTrue, message))
}

func havePassedTheGates() OmegaMatcher {
	return And(haveTaints(), HaveCondition(gatesWaiting, corev1.ConditionFalse))
}

// twoNICs gives the VM two NICs, and a host on which only the first is configured.
func twoNICs() *harness.Network {
	GinkgoHelper()
	vm.Update(func(s *fakecloud.Spec) {
		s.NICs = []fakecloud.NIC{
			{MAC: firstMAC, IP: "10.1.0.7", Subnet: "e9b0front"},
			{MAC: "D0:0D:00:00:00:02", IP: "10.2.0.7", Subnet: "e9b0back"},
		}
	})
	return suite.StartNetwork(vm,
		"link add name eth0 address "+firstMAC+" up type veth peer name wire0", "link set wire0 up", "address add 10.1.0.7/24 dev eth0",
		"link add name eth1 address "+secondMAC+" type veth peer name wire1",
	)
}

var _ = Describe("A gate on systemd units", func() {
	var bus *systemBus
	BeforeEach(func() { bus = newSystemBus() })
	joinWith := func(boot, config string) *harness.Program {
		GinkgoHelper()
		return suite.JoinAgent(vm, harness.Launch{Args: inBoot(boot, config), Env: bus.env()})
	}

	It("holds the boot taint until all are active, says which it waits for, and closes again only at the next boot", func() {
		bus.start()
		bus.set("containerd.service", "inactive")
		bus.set("mnt-data.mount", "inactive")
		config := newConfig(bootTaints + "gates: {units: [containerd, mnt-data.mount]}\n")
		agent := joinWith("first", config)
		Expect(node()).To(beWaitingFor(And(ContainSubstring("containerd.service"), ContainSubstring("mnt-data.mount"))))
		Eventually(suite.Messages(worker, "GateWaiting")).Should(ConsistOf(ContainSubstring("mnt-data.mount")))

		By("writing nothing while it waits")
		bus.set("mnt-data.mount", "activating")
		bus.set("containerd.service", "failed")
		Eventually(bus.readCount).Should(BeNumerically(">", bus.readCount()+2))
		Expect(suite.AgentWrites(worker)()).To(HaveLen(2))

		bus.set("containerd.service", "active")
		Eventually(node, promptly).Should(beWaitingFor(And(ContainSubstring("mnt-data.mount"), Not(ContainSubstring("containerd")))))
		bus.set("mnt-data.mount", "active")
		Eventually(node, promptly).Should(havePassedTheGates())
		Eventually(suite.Events(worker, "GatesPassed")).Should(HaveLen(1))

		By("keeping only the connection that listens for a shutdown, and ignoring a unit that fails later")
		Eventually(bus.clients).Should(Equal(1))
		bus.set("containerd.service", "failed")
		Expect(agent.Stop()).To(Succeed())
		agent = joinWith("first", config)
		Expect(node()).To(havePassedTheGates())

		Expect(agent.Stop()).To(Succeed())
		joinWith("second", config)
		Expect(node()).To(beWaitingFor(ContainSubstring("containerd.service")))
	})

	It("says so where systemd has no such unit, as after a typo", func() {
		bus.start()
		joinWith("first", newConfig(bootTaints+"gates: {units: [contianerd.service, data.servcie]}\n"))
		Expect(node()).To(beWaitingFor(And(ContainSubstring("contianerd.service"), ContainSubstring("data.servcie.service"), ContainSubstring("no such unit"))))
	})

	It("places no taint where they are active already", func() {
		bus.start()
		bus.set("containerd.service", "active")
		joinWith("first", newConfig(unitGate))
		Expect(node()).To(And(haveTaints(), HaveField("Status.Conditions", HaveLen(1))))
		Eventually(suite.AgentWrites(worker)).Should(HaveLen(2))
	})

	It("goes on waiting across a restart of the agent, until someone removes the taint", func() {
		bus.start()
		config := newConfig(unitGate)
		Expect(joinWith("first", config).Stop()).To(Succeed())
		joinWith("first", config)
		Expect(node()).To(beWaitingFor(ContainSubstring("containerd.service")))

		liftBootTaint()
		Expect(node()).To(havePassedTheGates())
		Eventually(bus.clients).Should(Equal(1))
	})

	It("stays shut while the bus is absent, frozen or restarted, and says so", func() {
		agent := joinWith("first", newConfig(unitGate))
		Expect(node()).To(beWaitingFor(ContainSubstring("D-Bus")))
		goroutines := Must(agent.Metric("go_goroutines"))

		bus.start()
		Eventually(node, promptly).Should(beWaitingFor(Not(ContainSubstring("D-Bus"))))
		Expect(bus.daemon.Signal(syscall.SIGSTOP)).To(Succeed())
		Eventually(node).Should(beWaitingFor(And(ContainSubstring("no reply"), Not(ContainSubstring("containerd")))))
		Expect(agent.Healthy()).To(Succeed())

		bus.stop()
		bus.set("containerd.service", "active")
		bus.start()
		Eventually(node, promptly).Should(havePassedTheGates())
		Eventually(Metric(agent, "go_goroutines")).Should(BeNumerically("<=", goroutines+6))
	})

	It("is the only reason for the agent to ask about units", func() {
		bus.start()
		joinWith("first", newConfig(bootTaints))
		Eventually(bus.askedAboutShutdown).ShouldNot(BeZero())
		Expect(bus.readCount()).To(BeZero())
	})
})

var _ = Describe("A gate on the NICs", func() {
	It("holds the boot taint until each NIC in metadata is up with its own address", func(ctx context.Context) {
		network := twoNICs()
		suite.JoinAgent(vm, harness.Launch{Args: inBoot("first", newConfig(nicGate)), Network: network})
		waiting := beWaitingFor(And(ContainSubstring(secondMAC), ContainSubstring("10.2.0.7"), Not(ContainSubstring(firstMAC))))
		Expect(node()).To(waiting)
		Eventually(suite.Messages(worker, "GateWaiting")).Should(ConsistOf(ContainSubstring(secondMAC)))

		for _, step := range [][]string{
			{"address add 10.2.0.7/24 dev eth0"},                     // On the wrong NIC.
			{"address add 10.2.0.7/24 dev eth1", "link set eth1 up"}, // With no carrier.
		} {
			for _, command := range step {
				Expect(network.IP(ctx, command)).To(Succeed())
			}
			Consistently(node, aMoment/2).Should(waiting)
		}
		Expect(network.IP(ctx, "link set wire1 up")).To(Succeed())
		Eventually(node, promptly).Should(havePassedTheGates())
	})

	It("opens when the address is the last to come", func(ctx context.Context) {
		network := twoNICs()
		Expect(network.IP(ctx, "link set eth1 up")).To(Succeed())
		Expect(network.IP(ctx, "link set wire1 up")).To(Succeed())
		suite.JoinAgent(vm, harness.Launch{Args: inBoot("first", newConfig(nicGate)), Network: network})
		Expect(node()).To(beWaitingFor(ContainSubstring("10.2.0.7")))

		Expect(network.IP(ctx, "address add 10.2.0.7/24 dev eth1")).To(Succeed())
		Eventually(node, promptly).Should(havePassedTheGates())
	})

	It("opens when the NIC that it waits for is detached", func() {
		suite.JoinAgent(vm, harness.Launch{Args: inBoot("first", newConfig(nicGate)), Network: twoNICs()})
		Expect(node()).To(beWaitingFor(ContainSubstring(secondMAC)))
		vm.Update(func(s *fakecloud.Spec) { s.NICs = s.NICs[:1] })
		Eventually(node, promptly).Should(havePassedTheGates())
	})
})
