package features_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/yc-node/yc-node/test/fakecloud"
	"github.com/yc-node/yc-node/test/harness"
	. "github.com/yc-node/yc-node/test/suite/support"
)

const (
	maintenance      = "yc-node/Maintenance"
	maintenanceTaint = "yc-node/maintenance=terminate:NoSchedule"
)

var _ = Describe("Host maintenance", func() {
	announce := func(event fakecloud.Maintenance) { vm.Update(func(s *fakecloud.Spec) { s.Maintenance = event }) }
	beOver := And(HaveCondition(maintenance, corev1.ConditionFalse), haveTaints())

	DescribeTable("becomes a condition and a Warning, which clear afterwards",
		func(event fakecloud.Maintenance, taints ...string) {
			agent := join()
			announce(event)
			Eventually(node, promptly).Should(And(
				haveConditionSaying(maintenance, corev1.ConditionTrue, ContainSubstring(string(event))),
				haveTaints(taints...), HaveCondition(corev1.NodeReady, corev1.ConditionTrue)))
			suite.ExpectWarning(worker, "MaintenanceAnnounced", string(event))
			Expect(node()).To(haveTaints(taints...))

			announce(fakecloud.NoMaintenance)
			Eventually(node, promptly).Should(beOver)
			Eventually(suite.Events(worker, "MaintenanceEnded")).Should(HaveLen(1))
			Eventually(suite.AgentWarnings(agent, "MaintenanceAnnounced")).Should(BeZero())
			Expect(suite.Events(worker, "MaintenanceAnnounced")()).To(HaveLen(1))
		},
		Entry("a termination, which also taints the Node", fakecloud.Terminate, maintenanceTaint),
		Entry("a live migration, which does not", fakecloud.Migrate),
		Entry("a kind that is not known yet, which does not either", fakecloud.Maintenance("REPAINT_ON_HOST_MAINTENANCE")),
	)

	It("taints the Node when a migration turns into a termination", func() {
		announce(fakecloud.Migrate)
		join()
		announce(fakecloud.Terminate)
		Eventually(node, promptly).Should(And(
			haveTaints(maintenanceTaint), haveConditionSaying(maintenance, corev1.ConditionTrue, ContainSubstring("TERMINATE"))))
		suite.ExpectWarning(worker, "MaintenanceAnnounced", "TERMINATE")
	})

	It("is on a new Node from the start, and is cleared by the agent that runs after the VM's restart", func() {
		announce(fakecloud.Terminate)
		agent := join()
		Expect(node()).To(haveTaints(maintenanceTaint))
		Eventually(suite.AgentWrites(worker)).Should(HaveLen(2))

		Expect(agent.Stop()).To(Succeed())
		announce(fakecloud.NoMaintenance)
		suite.LaunchAgent(vm, harness.Launch{})
		Eventually(node).Should(beOver)
	})

	It("is not taken to be over when metadata does not say, or fails", func() {
		announce(fakecloud.Terminate)
		join()
		vm.SetMetadataFault(fakecloud.MetadataFault{Omit: []string{"maintenanceEvent"}})
		vm.SetAttribute(labelsKey, "later=yes")
		Eventually(node).Should(And(HaveLabel("later", "yes"), haveTaints(maintenanceTaint)))

		vm.SetMetadataFault(fakecloud.MetadataFault{Down: true})
		suite.ExpectWarning(worker, "MetadataUnavailable")
		Expect(node()).To(And(haveTaints(maintenanceTaint), HaveCondition(maintenance, corev1.ConditionTrue)))
	})
})
