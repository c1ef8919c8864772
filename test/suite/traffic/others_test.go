package traffic_test

import (
	"fmt"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	lbpb "github.com/yandex-cloud/go-genproto/yandex/cloud/loadbalancer/v1"

	"github.com/yc-node/yc-node/test/fakecloud"
	. "github.com/yc-node/yc-node/test/suite/support"
)

var _ = Describe("The reboot of a target is not held up", func() {
	var worker, other Machine
	BeforeEach(func() {
		worker, other = add("worker"), add("other")
		suite.Deploy("web", 1, "other")
		expose(cluster, worker, other)
		start()
		awaitBalancer(worker, other)
	})

	It("by a steady scale-up, which always leaves its group something to write", func() {
		suite.Cloud.SetOperationTime(time.Second)
		suite.RequestReboot("worker")
		joined := 0
		Eventually(func() ([]string, error) {
			joined++
			suite.AddMachine(fakecloud.Spec{Name: fmt.Sprint("new-", joined)})
			return suite.Messages("worker", "RebootFinished")()
		}).WithPolling(300 * time.Millisecond).Should(HaveLen(1))
		Expect(worker.Boots()).To(Equal(1))
	})

	It("by another group, whose writes fail", func() {
		// A second subnet of the zone needs a group of its own.
		suite.Cloud.AddSubnet("second", fakecloud.DefaultNetwork, fakecloud.DefaultZone)
		addToSecond := func(name string) {
			suite.AddMachine(fakecloud.Spec{Name: name, NICs: []fakecloud.NIC{{Subnet: "second"}}})
		}
		addToSecond("second-1")
		Eventually(suite.Cloud.Balancers).Should(ConsistOf(HaveField("AttachedTargetGroups", HaveLen(2))))
		var failing *lbpb.TargetGroup
		Expect(suite.Cloud.TargetGroups()).To(ContainElement(HaveField("Targets", HaveEach(HaveField("SubnetId", "second"))), &failing))
		suite.Cloud.SetFaults(fakecloud.Faults{Resource: failing.GetId(), FailOperations: true})
		addToSecond("second-2")
		Eventually(suite.Cloud.NetworkWrites).Should(ContainElement(HavePrefix("Update group " + failing.GetName() + ":")))

		suite.RequestReboot("worker")
		suite.ExpectRebooted(worker.VM)
	})
})
