package agent_test

import (
	"fmt"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/yc-node/yc-node/test/fakecloud"
	"github.com/yc-node/yc-node/test/harness"
	. "github.com/yc-node/yc-node/test/suite/support"
)

// usage is what an agent held at one moment.
type usage struct {
	agent             *harness.Program
	goroutines, files float64
}

func usageOf(agent *harness.Program) usage {
	GinkgoHelper()
	return usage{agent, Must(agent.Metric("go_goroutines")), Must(agent.Metric("process_open_fds"))}
}

// expectNoGrowth allows for a watch or a poll that had yet to open at that moment.
func (u usage) expectNoGrowth() {
	GinkgoHelper()
	Eventually(Metric(u.agent, "go_goroutines")).Should(BeNumerically("<=", u.goroutines+4))
	Eventually(Metric(u.agent, "process_open_fds")).Should(BeNumerically("<=", u.files+1))
}

var _ = Describe("An agent that has been through a lot", func() {
	// The next collection's goal follows the live heap, without the garbage that comes and goes.
	liveHeap := func(agent *harness.Program) func() (float64, error) {
		return Metric(agent, "go_memstats_next_gc_bytes")
	}
	const ballast, heapSlack = 200 << 10, 1 << 20

	It("holds no more after every kind of bad metadata in the middle of a long poll", func() {
		vm := workerVM()
		vm.SetAttribute("ballast", strings.Repeat("x", ballast))
		agent := suite.JoinAgent(vm, harness.Launch{})
		use, heap := usageOf(agent), Must(liveHeap(agent)())

		for _, bad := range quickFaults() {
			By(bad.name)
			Eventually(vm.OpenPolls).Should(Equal(1))
			vm.SetMetadataFault(bad.fault)
			Eventually(agent.Ready).Should(MatchError(ContainSubstring("waiting for metadata")))
			vm.SetMetadataFault(fakecloud.MetadataFault{})
			Eventually(agent.Ready).Should(Succeed())
			// A poll that brings no news starts the retries' delays afresh.
			Eventually(vm.OpenPolls).Should(Equal(1))
			calls := vm.MetadataCalls()
			vm.SetAttribute("round", bad.name)
			Eventually(vm.MetadataCalls).Should(BeNumerically(">", calls))
		}
		Expect(suite.AgentWrites(worker)()).To(HaveLen(2))
		use.expectNoGrowth()
		Eventually(liveHeap(agent)).Should(BeNumerically("<", heap+heapSlack))
	})

	It("holds no more after its Node was registered ten times, and followed on the host", func() {
		vm := workerVM()
		agent := suite.JoinAgent(vm, harness.Launch{Network: suite.StartNetwork(vm, "address add 100.64.0.7 dev lo")})
		use, heap := usageOf(agent), Must(liveHeap(agent)())

		for i := range 10 {
			suite.DeleteNode(worker)
			suite.RegisterNode(harness.KubeletOptions{
				Name: worker, NodeIP: "100.64.0.7",
				Annotations: map[string]string{fmt.Sprint("example.com/ballast-", i): strings.Repeat("x", ballast)},
			})
			Eventually(suite.Node(worker)).Should(BeInitialized())
			suite.UpdateNode(worker, func(node *corev1.Node) { node.Annotations = nil })
			Eventually(suite.Node(worker)).Should(HaveAddresses(internal, hostname))
		}
		use.expectNoGrowth()
		Eventually(liveHeap(agent)).Should(BeNumerically("<", heap+heapSlack))
	})
})
