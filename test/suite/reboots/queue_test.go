package reboots_test

import (
	"context"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/yc-node/yc-node/test/fakecloud"
	"github.com/yc-node/yc-node/test/harness"
	. "github.com/yc-node/yc-node/test/suite/support"
	"github.com/yc-node/yc-node/test/suite/support/fleet"
)

var _ = Describe("The queue", func() {
	It("lets an urgent request go outside the window, and no other", func() {
		planned, urgent := suite.Add("planned"), suite.Add("urgent")
		suite.RequestReboot("planned", "urgent")
		suite.Kubectl("annotate", "node", "urgent", "yc-node/reboot-urgent=true")
		suite.Start("--reboot-days=" + time.Now().UTC().AddDate(0, 0, 3).Weekday().String())

		suite.ExpectRebooted(urgent)
		suite.ExpectThroughListings(5, planned.Boots, BeZero())
		Expect(suite.Events("planned", "DrainStarted")()).To(BeEmpty())
	})

	It("can be paused while the pruner goes on", func(ctx context.Context) {
		vm := suite.Add("worker")
		pruned := fleet.Suite{Suite: suite.Suite}
		pruned.AddOrphan("orphan")
		Expect(suite.Cluster.SetRebootsPaused(ctx, true)).To(Succeed())
		suite.RequestReboot("worker")
		suite.Start()
		pruner := pruned.Run()

		pruned.ExpectGone("orphan")
		Expect(pruner.Stop()).To(Succeed())
		Expect(suite.Plan()).To(ContainSubstring("yc-node/pause-reboots"))
		suite.ExpectThroughListings(5, suite.Events("", "DrainStarted"), BeEmpty())
		Expect(suite.Cluster.SetRebootsPaused(ctx, false)).To(Succeed())
		suite.ExpectRebooted(vm)
	})

	It("neither reboots nor repairs a Node that Cluster API owns, unless a flag says otherwise", func() {
		owned := suite.Add("owned", OwnedByClusterAPI)
		hung, _ := suite.AddMachine(fakecloud.Spec{Name: "hung"}, OwnedByClusterAPI, func(o *harness.KubeletOptions) { o.NotReady = true })
		suite.RequestReboot("owned")
		args := []string{"--repair-after=1s", "--max-unready=1", "--max-unready-for-repair=1"}
		controller := suite.Start(args...)

		suite.ExpectWarning("owned", "RebootHeld", "Cluster API", "--manage-cluster-api-nodes")
		suite.ExpectThroughListings(12, suite.Restarts, BeZero())
		Expect(controller.Stop()).To(Succeed())
		suite.Start(append(args, "--manage-cluster-api-nodes")...)
		suite.ExpectRebooted(owned)
		Eventually(hung.Boots).Should(Equal(1))
	})

	It("says which NotReady Node holds it up", func() {
		vm := suite.Add("worker")
		suite.AddMachine(fakecloud.Spec{Name: "sick"}, func(o *harness.KubeletOptions) { o.NotReady = true })
		suite.RequestReboot("worker")
		controller := suite.Start("--boot-timeout=1s")

		suite.ExpectWarning("worker", "RebootHeld", "sick", "--max-unready")
		Expect(vm.Boots()).To(BeZero())
		suite.DeleteNode("sick")
		suite.ExpectRebooted(vm)
		Eventually(Warnings(controller, "RebootHeld")).Should(BeZero())
	})
})

var _ = Describe("A Node that is down", func() {
	It("past --boot-timeout halts the queue, whatever room --max-reboots leaves", func() {
		broken, next := suite.Add("broken"), suite.Add("next")
		broken.OnPower(nil)
		suite.RequestReboot("broken")
		suite.Start("--max-reboots=2", "--boot-timeout=1s")
		suite.ExpectWarning("broken", "BootTimedOut")

		suite.RequestReboot("next")
		Eventually(suite.Plan).Should(MatchRegexp(`node/next +wait .*broken, which has not come back`))
		suite.ExpectThroughListings(10, next.Boots, BeZero())
	})

	It("for a repair still counts against --max-unready", func() {
		hung, _ := suite.AddMachine(fakecloud.Spec{Name: "hung"}, func(o *harness.KubeletOptions) { o.NotReady = true })
		hung.OnPower(nil)
		suite.Add("next")
		suite.Cloud.SetOperationTime(3 * time.Second)
		suite.RequestReboot("next")
		suite.Start("--repair-after=1s", "--max-unready-for-repair=1")

		Eventually(suite.Events("hung", "VMRestarted")).Should(HaveLen(1))
		Expect(suite.Events("", "DrainStarted")()).To(BeEmpty())
	})

	It("since its VM has stopped in the drain gives up its turn, and blames no budget", func() {
		stopped, next := suite.Add("a-stopped"), suite.Add("next")
		suite.DeployWeb(1, 0, "a-stopped")
		suite.RequestReboot("a-stopped", "next")
		suite.Start()
		Eventually(suite.Node("a-stopped")).Should(HaveField("Spec.Unschedulable", true))

		stopped.Stop()
		suite.ExpectRebooted(next)
		Expect(suite.Plan()).To(MatchRegexp(`node/a-stopped +wait .*its VM to run`))
		Expect(suite.Events("", "DrainBlocked")()).To(BeEmpty())
	})
})
