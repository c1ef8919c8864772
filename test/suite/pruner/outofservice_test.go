package pruner_test

import (
	"context"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	corev1 "k8s.io/api/core/v1"

	"github.com/yc-node/yc-node/test/fakecloud"
	"github.com/yc-node/yc-node/test/harness"
	. "github.com/yc-node/yc-node/test/suite/support"
	"github.com/yc-node/yc-node/test/suite/support/fleet"
)

const outOfServiceSoon = "--out-of-service-after=500ms"

var _ = Describe("--out-of-service-after", func() {
	beOutOfService := HaveTaint(corev1.TaintNodeOutOfService)
	addStopped := func(name string, traits ...fleet.Trait) fleet.Machine {
		GinkgoHelper()
		machine := s.AddNode(name, append(traits, fleet.NotReady)...)
		machine.SetStatus(fakecloud.Stopped)
		return machine
	}

	BeforeEach(func() { s.AddNode("witness") })

	It("taints a Node whose VM has been STOPPED that long, and takes only its own taint off when the VM runs", func() {
		byHand := corev1.Taint{Key: corev1.TaintNodeOutOfService, Value: "nodeshutdown", Effect: corev1.TaintEffectNoExecute}
		manual := addStopped("manual", fleet.Tainted(byHand))
		worker := s.AddNode("worker", fleet.NotReady, fleet.Tainted(othersTaint))
		pruner := s.Run("--out-of-service-after=1500ms")
		pruner.AwaitDecisions(1)

		stoppedAt := time.Now()
		worker.SetStatus(fakecloud.Stopped)

		s.ExpectTold("worker", "OutOfServiceTaintAdded", worker.ID())
		Expect(Must(s.Node("worker")()).Spec.Taints).To(ContainElement(And(
			HaveField("Key", corev1.TaintNodeOutOfService), HaveField("Value", "yc-node"), HaveField("Effect", corev1.TaintEffectNoExecute))))
		Eventually(s.NodeWrites).Should(ConsistOf("patch manual", "patch worker", "patch worker"))
		Expect(s.WrittenAt("patch", "worker")).To(BeTemporally(">=", stoppedAt.Add(1500*time.Millisecond)))

		worker.SetStatus(fakecloud.Starting)
		pruner.AwaitDecisions(3)
		Expect(s.Node("worker")()).To(beOutOfService)

		manual.SetStatus(fakecloud.Running)
		worker.SetStatus(fakecloud.Running)

		s.ExpectTold("worker", "OutOfServiceTaintRemoved")
		pruner.AwaitDecisions(1)
		Expect(s.Node("worker")()).To(And(Not(beOutOfService), HaveTaint(othersTaint.Key)))
		Expect(s.Node("manual")()).To(HaveField("Spec.Taints", ContainElement(byHand)))
	})

	It("needs the evidence of a deletion", func() {
		addStopped("control")
		addStopped("protected", fleet.Protected)
		addStopped("crashed").SetStatus(fakecloud.Crashed)
		addStopped("stopping").SetStatus(fakecloud.Stopping)
		alive, restarted, unknown := addStopped("alive"), addStopped("restarted"), addStopped("unknown")
		s.Cloud.SetHooks(fakecloud.Hooks{
			Before: func(ctx context.Context, call fakecloud.Call) error {
				switch call.InstanceID {
				case unknown.ID():
					return status.Error(codes.Unavailable, "Service is unavailable")
				case restarted.ID():
					restarted.SetStatus(fakecloud.Starting)
				}
				return alive.Kubelet.Renew(ctx)
			},
		})
		pruner := s.Run(outOfServiceSoon)

		Eventually(s.Node("control")).Should(beOutOfService)
		s.ExpectTold("unknown", "LookupFailed")
		pruner.Outlast()
		for _, name := range []string{"protected", "crashed", "stopping", "alive", "restarted", "unknown"} {
			Expect(s.Node(name)()).NotTo(beOutOfService, name)
		}
	})

	It("needs a trusted listing", func() {
		addStopped("stopped")
		s.AddVM("on-the-third-page")
		s.Cloud.SetFaults(fakecloud.Faults{PageSize: 1, FailPage: 3})
		s.Run(outOfServiceSoon).Outlast()
		Expect(s.Node("stopped")()).To(And(HaveTaint(harness.ShutdownTaint), Not(beOutOfService)))

		s.Cloud.SetFaults(fakecloud.Faults{})
		Eventually(s.Node("stopped")).Should(beOutOfService)
	})

	It("has a budget of its own", func() {
		addStopped("stopped-1")
		addStopped("stopped-2")
		s.AddOrphan("orphan")
		pruner := s.Run(outOfServiceSoon, "--max-deletions=1")

		s.ExpectGone("orphan")
		s.ExpectTold("", "BudgetExhausted")
		pruner.Outlast()
		Expect([]*corev1.Node{Must(s.Node("stopped-1")()), Must(s.Node("stopped-2")())}).To(ConsistOf(beOutOfService, Not(beOutOfService)))
	})
})
