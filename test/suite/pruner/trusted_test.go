package pruner_test

import (
	"context"
	"sync/atomic"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/yc-node/yc-node/test/fakecloud"
	"github.com/yc-node/yc-node/test/suite/support/fleet"
)

var _ = Describe("Rule 3, the listing is whole and trusted", func() {
	trusted := func(pruner fleet.Pruner, folder string) func() (float64, error) {
		return pruner.Gauge("listing_believable", "folder="+folder)
	}

	It("does not trust a listing with under half of the Ready Nodes' VMs, and trusts one with half", func() {
		s.AddNodes("witness", 2)
		lost := s.AddNodes("lost", 3)
		for _, machine := range lost {
			machine.Delete()
		}
		pruner := s.Run()

		s.ExpectTold("lost-1", "ListingUnbelievable", "2 of 5", "--folder-id")
		s.ExpectKept(pruner, "lost-1", "lost-2", "lost-3")
		Expect(trusted(pruner, fakecloud.DefaultFolder)()).To(BeZero())

		Expect(lost[0].Kubelet.SetReady(context.Background(), false)).To(Succeed())

		s.ExpectGone("lost-1", "lost-2", "lost-3")
		Eventually(trusted(pruner, fakecloud.DefaultFolder)).Should(BeEquivalentTo(1))
	})

	It("without a witness, deletes only Nodes that record the folder", func() {
		s.AddVM("not-a-node")
		s.AddOrphan("recorded")
		s.AddOrphan("unrecorded", fleet.NoFolder)
		pruner := s.Run()

		s.ExpectGone("recorded")
		s.ExpectKept(pruner, "unrecorded")
		s.ExpectTold("unrecorded", "ListingUnbelievable", "records no folder")

		s.AddNode("witness")
		s.ExpectGone("unrecorded")
	})

	It("keeps every Node on an empty listing, and names --trust-empty-folder on a few of them", func() {
		s.AddOrphans(12)
		pruner := s.Run()

		s.ExpectTold("orphan-1", "ListingEmpty", "--trust-empty-folder")
		pruner.Outlast()
		Expect(s.NodeWrites()).To(BeEmpty())
		Eventually(s.Events("", "ListingEmpty")).Should(HaveLen(10))
		Expect(pruner.LogRecords("ListingEmpty")).To(HaveLen(10))
	})

	It("trusts an empty listing with --trust-empty-folder, but not against a Ready Node", func() {
		last := s.AddNode("last")
		last.Delete()
		s.AddOrphan("unrecorded", fleet.NoFolder)
		pruner := s.Run("--trust-empty-folder")
		s.ExpectKept(pruner, "last")

		Expect(last.Kubelet.SetReady(context.Background(), false)).To(Succeed())

		s.ExpectGone("last")
		s.ExpectKept(pruner, "unrecorded")
	})

	Describe("with several folders", func() {
		const both = "--folder-id=" + fakecloud.DefaultFolder + "," + fleet.OtherFolder
		var otherWitness fleet.Machine

		BeforeEach(func() {
			s.AddNodes("witness", 3)
			otherWitness = s.AddNodeIn(fleet.OtherFolder, "other-witness")
			s.Cloud.AddVM(fakecloud.Spec{Folder: fleet.OtherFolder})
			s.AddOrphan("orphan")
			s.AddOrphan("unrecorded", fleet.NoFolder)
			s.AddNodeIn(fleet.OtherFolder, "other-orphan", fleet.NotReady).Delete()
		})

		DescribeTable("judges each by itself, and a Node that records none by them all",
			func(warning string, faults func() fakecloud.Faults) {
				s.Cloud.SetFaults(faults())
				pruner := s.Run(both)

				s.ExpectGone("orphan")
				s.ExpectKept(pruner, "other-witness", "other-orphan", "unrecorded")
				s.ExpectTold("other-orphan", warning, fleet.OtherFolder)
				Expect(trusted(pruner, fakecloud.DefaultFolder)()).To(BeEquivalentTo(1))
				Expect(trusted(pruner, fleet.OtherFolder)()).To(BeZero())

				s.Cloud.SetFaults(fakecloud.Faults{})
				s.ExpectGone("other-orphan", "unrecorded")
			},
			Entry("when one is denied", "ListingFailed", func() fakecloud.Faults {
				return fakecloud.Faults{Folder: fleet.OtherFolder, Deny: true}
			}),
			Entry("when one lacks its own witnesses, though most of the cluster's are shown", "ListingUnbelievable", func() fakecloud.Faults {
				hidden := []string{otherWitness.ID()}
				return fakecloud.Faults{HiddenFromList: hidden, HiddenFromGet: hidden}
			}),
		)

		It("keeps a Node whose VM has moved from one to another", func() {
			moved := s.AddNode("moved", fleet.NotReady)
			moved.Update(func(vm *fakecloud.Spec) { vm.Folder = fleet.OtherFolder })
			pruner := s.Run(both)

			s.ExpectGone("orphan", "other-orphan", "unrecorded")
			s.ExpectKept(pruner, "moved")
			Expect(s.Events("moved", "")()).To(BeEmpty())
		})
	})

	It("lists once an interval, 1,000 VMs a page, however many Nodes are NotReady", func() {
		s.AddNode("witness")
		for range 1000 {
			s.Cloud.AddVM(fakecloud.Spec{})
		}
		s.AddNodes("not-ready", 50, fleet.NotReady, fleet.NoLease)
		var listings atomic.Int64
		s.Cloud.SetHooks(fakecloud.Hooks{Before: func(_ context.Context, call fakecloud.Call) error {
			if call.Page == 1 {
				listings.Add(1)
			}
			return nil
		}})
		began := time.Now()
		pruner := s.Run()

		pruner.Outlast()
		Expect(pruner.Stop()).To(Succeed())

		Expect(listings.Load()).To(BeNumerically("<=", 1+time.Since(began)/fleet.Interval))
		Expect(s.Cloud.Calls()).To(BeNumerically("~", 2*listings.Load(), 1), "two pages a listing, and no other call")
		Expect(kubeletLeaseReads()).To(BeEmpty())
		Expect(s.Events("", "")()).To(BeEmpty())
	})
})
