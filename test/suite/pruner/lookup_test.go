package pruner_test

import (
	"context"
	"sync"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/yc-node/yc-node/test/fakecloud"
	"github.com/yc-node/yc-node/test/suite/support/fleet"
)

var _ = Describe("Rule 6, a direct lookup says NotFound", func() {
	BeforeEach(func() { s.AddNode("witness") })

	It("keeps a Node whose VM only the listing lacks", func() {
		hidden := s.AddNode("hidden", fleet.NotReady)
		s.Cloud.SetFaults(fakecloud.Faults{HiddenFromList: []string{hidden.ID()}})
		pruner := s.Run()

		Eventually(pruner.Gauge("cloud_calls_total", "method=Get", "code=OK")).Should(BeNumerically(">=", 2))
		s.ExpectKept(pruner, "hidden")
	})

	It("keeps a Node whose VM is in another folder, with one Warning and one lookup", func() {
		moved := s.AddNode("moved", fleet.NotReady)
		s.Cloud.Grant(fakecloud.DefaultAccount, fleet.OtherFolder)
		moved.Update(func(vm *fakecloud.Spec) { vm.Folder = fleet.OtherFolder })
		pruner := s.Run()

		s.ExpectTold("moved", "VMInAnotherFolder", moved.ID(), fleet.OtherFolder, "--folder-id")
		s.ExpectKept(pruner, "moved")
		Expect(s.Cloud.Calls(fakecloud.Get)).To(Equal(1))
		Expect(s.Events("moved", "VMInAnotherFolder")()).To(HaveLen(1))
	})

	It("takes any other error as unknown", func() {
		s.AddOrphan("orphan")
		s.AddNode("unreadable", fleet.NotReady).Update(func(vm *fakecloud.Spec) { vm.Folder = fleet.OtherFolder })
		s.Cloud.SetHooks(fakecloud.Hooks{After: func(_ context.Context, call fakecloud.Call) error {
			if call.Method == fakecloud.Get {
				return status.Error(codes.Internal, "shard not found")
			}
			return nil
		}})
		pruner := s.Run()

		s.ExpectTold("orphan", "LookupFailed", "Internal")
		s.ExpectKept(pruner, "orphan", "unreadable")

		s.Cloud.SetHooks(fakecloud.Hooks{})
		s.ExpectGone("orphan")
		Eventually(pruner.Gauge("cloud_calls_total", "method=Get", "code=PermissionDenied")).Should(BeNumerically(">=", 1))
		s.ExpectKept(pruner, "unreadable")
	})

	Describe("for an older providerID", func() {
		recording := func(vm *fakecloud.VM) fleet.Trait { return fleet.Annotated("yc-node/instance-id", vm.ID()) }

		It("looks up the recorded ID, or else lists by name", func() {
			s.AddNode("running", fleet.OlderID, fleet.NoFolder, fleet.NotReady)
			s.AddOrphan("by-name", fleet.OlderID, fleet.NoFolder)
			byID, renamed := s.AddVM("by-id"), s.AddVM("renamed")
			s.AddNodeOn(byID, fleet.OlderID, fleet.NotReady, recording(byID)).Delete()
			s.AddNodeOn(renamed, fleet.OlderID, fleet.NotReady, recording(renamed)).Update(func(vm *fakecloud.Spec) { vm.Name = "new-name" })
			lookups := make(chan string, 100)
			s.Cloud.SetHooks(fakecloud.Hooks{Before: func(_ context.Context, call fakecloud.Call) error {
				if asked := call.Filter + call.InstanceID; asked != "" {
					lookups <- asked
				}
				return nil
			}})
			pruner := s.Run()

			s.ExpectGone("by-name", "by-id")
			s.ExpectKept(pruner, "running", "renamed")
			Expect(lookups).To(HaveLen(2))
			Expect([]string{<-lookups, <-lookups}).To(ConsistOf(`name="by-name"`, byID.ID()))
		})

		It("keeps a Node whose VM the listing by name shows", func() {
			s.AddOrphan("late", fleet.OlderID)
			var created sync.Once
			s.Cloud.SetHooks(fakecloud.Hooks{Before: func(_ context.Context, call fakecloud.Call) error {
				if call.Filter != "" {
					created.Do(func() { s.AddVM("late") })
				}
				return nil
			}})
			pruner := s.Run()

			s.ExpectTold("late", "VMMissing")
			Eventually(pruner.Gauge("suspect_nodes")).Should(BeZero())
			s.ExpectKept(pruner, "late")
		})

		It("does not take a new VM of the same name for the one whose ID is recorded", func() {
			old := s.AddVM("reused")
			s.AddNodeOn(old, fleet.OlderID, fleet.NotReady, recording(old)).Delete()
			s.Cloud.AddVM(fakecloud.Spec{Name: "reused", Status: fakecloud.Stopped})
			s.Run()

			Eventually(s.NodeWrites).ShouldNot(BeEmpty())
			Expect(s.NodeWrites()).To(ConsistOf("delete reused"))
		})
	})
})
