package pruner_test

import (
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"context"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/yc-node/yc-node/test/fakecloud"
	"github.com/yc-node/yc-node/test/harness"
	. "github.com/yc-node/yc-node/test/suite/support"
	"github.com/yc-node/yc-node/test/suite/support/fleet"
)

var othersTaint = corev1.Taint{Key: "dedicated", Value: "gpu", Effect: corev1.TaintEffectNoSchedule}

func haveOnlyTaints(taints ...corev1.Taint) OmegaMatcher {
	return HaveField("Spec.Taints", ConsistOf(taints))
}

var _ = Describe("The shutdown taint", func() {
	shutdown := corev1.Taint{Key: harness.ShutdownTaint, Effect: corev1.TaintEffectNoSchedule}

	It("goes on at the first listing for the four statuses that mean off, and no such Node is deleted", func() {
		off := []fakecloud.Status{fakecloud.Stopping, fakecloud.Stopped, fakecloud.Crashed, fakecloud.Deleting}
		on := []fakecloud.Status{fakecloud.Provisioning, fakecloud.Running, fakecloud.Starting, fakecloud.Restarting, fakecloud.Updating, fakecloud.Errored}
		name := func(state fakecloud.Status) string { return strings.ToLower(state.String()) }
		for _, state := range slices.Concat(off, on) {
			s.AddNode(name(state), fleet.NotReady, fleet.Tainted(othersTaint)).SetStatus(state)
		}
		s.AddOrphan("control")
		s.Run("--interval=1h")

		s.ExpectGone("control")
		for _, state := range off {
			Expect(s.Node(name(state))()).To(haveOnlyTaints(othersTaint, shutdown))
			s.ExpectTold(name(state), "ShutdownTaintAdded", state.String())
		}
		for _, state := range on {
			Expect(s.Node(name(state))()).To(haveOnlyTaints(othersTaint))
		}
		Expect(s.Cloud.Calls(fakecloud.List)).To(Equal(1))
	})

	It("leaves only when the VM runs and the Node is Ready", func() {
		worker := s.AddNode("worker", fleet.NotReady, fleet.Tainted(othersTaint))
		worker.SetStatus(fakecloud.Stopped)
		starting := s.AddNode("starting", fleet.Tainted(shutdown))
		starting.SetStatus(fakecloud.Starting)
		pruner := s.Run()
		Eventually(s.Node("worker")).Should(HaveTaint(harness.ShutdownTaint))
		s.ExpectKept(pruner, "worker")

		worker.SetStatus(fakecloud.Running)
		pruner.Outlast()
		Expect(s.NodeWrites()).To(ConsistOf("patch worker"), "neither taint has left, and --out-of-service-after is off")

		Expect(worker.Kubelet.SetReady(context.Background(), true)).To(Succeed())
		starting.SetStatus(fakecloud.Running)

		Eventually(s.Node("worker")).Should(haveOnlyTaints(othersTaint))
		Eventually(s.Node("starting")).Should(haveOnlyTaints())
		s.ExpectTold("worker", "ShutdownTaintRemoved", worker.ID())
	})

	DescribeTable("goes on from a listing",
		func(warning string, faults fakecloud.Faults) {
			s.AddNode("stopped", fleet.NotReady).SetStatus(fakecloud.Stopped)
			s.AddVM("on-the-second-page")
			s.AddNode("lost").Delete()
			s.Cloud.SetFaults(faults)
			s.Run()

			s.ExpectTold("lost", warning)
			Eventually(s.Node("stopped")).Should(HaveTaint(harness.ShutdownTaint))
		},
		Entry("that is not trusted", "ListingUnbelievable", fakecloud.Faults{}),
		Entry("that fails on a later page", "ListingFailed", fakecloud.Faults{PageSize: 1, FailPage: 2}),
	)
})

var _ = Describe("The instance-type and preemptible labels", func() {
	It("come from the listing in one write, beside others' labels, and follow the VM", func() {
		s.AddNode("plain", fleet.Unlabeled, fleet.OlderID)
		spot := s.AddNodeOn(s.Cloud.AddVM(fakecloud.Spec{Name: "spot", Platform: "gpu-standard-v3", Preemptible: true}), fleet.Unlabeled)
		s.AddNode("foreign", fleet.Unlabeled, fleet.ProviderID("gce://project/zone/foreign"))
		pruner := s.Run()

		haveLabels := func(platform, preemptible string) OmegaMatcher {
			return And(HaveLabel(corev1.LabelInstanceTypeStable, platform), HaveLabel(corev1.LabelInstanceType, platform),
				HaveLabel(harness.PreemptibleLabel, preemptible), HaveLabel(corev1.LabelTopologyZone, fakecloud.DefaultZone))
		}
		Eventually(s.Node("plain")).Should(haveLabels("standard-v3", "false"))
		Eventually(s.Node("spot")).Should(haveLabels("gpu-standard-v3", "true"))
		s.ExpectTold("spot", "NodeLabeled", "gpu-standard-v3")
		pruner.Outlast()
		Expect(s.NodeWrites()).To(ConsistOf("patch plain", "patch spot"))

		spot.Update(func(vm *fakecloud.Spec) { vm.Platform, vm.Preemptible = "standard-v2", false })
		s.UpdateNode("plain", func(node *corev1.Node) { delete(node.Labels, harness.PreemptibleLabel) })

		Eventually(s.Node("spot")).Should(haveLabels("standard-v2", "false"))
		Eventually(s.Node("plain")).Should(haveLabels("standard-v3", "false"))
	})
})

var _ = It("A kubelet that is Ready and heard from lifts the shutdown taint while the cloud denies us", func() {
	s.AddNode("witness")
	back, silent := s.AddNode("back"), s.AddNode("silent")
	back.SetStatus(fakecloud.Stopped)
	silent.SetStatus(fakecloud.Stopped)
	pruner := s.Run()
	s.ExpectTold("back", "ShutdownTaintAdded")
	s.ExpectTold("silent", "ShutdownTaintAdded")

	s.Cloud.SetHooks(fakecloud.Hooks{Before: func(context.Context, fakecloud.Call) error { return status.Error(codes.PermissionDenied, "no") }})
	back.Kubelet.Resume()
	s.ExpectTold("back", "ShutdownTaintRemoved", "renews its Lease")
	pruner.Outlast()
	Expect(s.Node("silent")()).To(HaveTaint(harness.ShutdownTaint))
})
