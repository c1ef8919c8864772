package agent_test

import (
	"fmt"
	"net/http"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/yc-node/yc-node/test/fakecloud"
	"github.com/yc-node/yc-node/test/harness"
	. "github.com/yc-node/yc-node/test/suite/support"
)

const replyLimit = 4 << 20

type badMetadata struct {
	name  string
	fault fakecloud.MetadataFault
	cause string
}

// quickFaults show at the first reply.
func quickFaults() []badMetadata {
	return []badMetadata{
		{"down", fakecloud.MetadataFault{Down: true}, "cannot be reached"},
		{"turned off", fakecloud.MetadataFault{Status: http.StatusBadRequest}, "gce_http_endpoint"},
		{"failing", fakecloud.MetadataFault{Status: http.StatusServiceUnavailable}, "HTTP 503"},
		{"not JSON", fakecloud.MetadataFault{Body: []byte("<html>Sign in</html>")}, "not JSON"},
		{"JSON of another shape", fakecloud.MetadataFault{Body: []byte(`{"id":7}`)}, "another shape"},
		{"cut short", fakecloud.MetadataFault{CutShort: true}, "cut short"},
		{"over 4 MiB", fakecloud.MetadataFault{PadTo: replyLimit + 1}, "4 MiB"},
		{"without an ID", fakecloud.MetadataFault{Omit: []string{"id"}}, "instance ID"},
		{"without a zone", fakecloud.MetadataFault{Omit: []string{"zone"}}, "zone"},
		{"without an address", fakecloud.MetadataFault{Omit: []string{"ip"}}, "no valid address"},
		{"without a NIC", fakecloud.MetadataFault{Omit: []string{"networkInterfaces"}}, "no network interface"},
	}
}

// All the agents run at once, so that their timeouts and retries overlap.
var _ = Describe("A new Node whose metadata is bad", Ordered, ContinueOnFailure, func() {
	cases := append(quickFaults(),
		badMetadata{"hanging", fakecloud.MetadataFault{Hang: true}, "timed out"},
		badMetadata{"trickling", fakecloud.MetadataFault{Trickle: 200 * time.Millisecond}, "timed out"},
	)
	vms, agents := make([]*fakecloud.VM, len(cases)), make([]*harness.Program, len(cases))
	var began time.Time

	BeforeAll(func() {
		began = time.Now()
		for i, bad := range cases {
			vms[i] = suite.AddVM(fmt.Sprintf("worker-%d", i))
			vms[i].SetMetadataFault(bad.fault)
			suite.RegisterNode(harness.KubeletOptions{Name: vms[i].Name()})
			agents[i] = suite.StartAgent(vms[i])
		}
	})

	for i := range cases {
		It("is left unchanged, with a Warning that names the cause: "+cases[i].name, func() {
			vm, agent := vms[i], agents[i]
			suite.ExpectWarning(vm.Name(), "MetadataUnavailable", cases[i].cause)
			Expect(suite.AgentWrites(vm.Name())()).To(BeEmpty())
			Expect(agent.Healthy()).To(Succeed())
			Eventually(agent.Ready).Should(MatchError(ContainSubstring("waiting for metadata")))
			Expect(agent.Metric("yc_node_agent_metadata_up")).To(BeZero())
			Expect(vm.MetadataCalls()).To(BeNumerically("<=", 6+time.Since(began)/(3*time.Second)), "the retries must slow down")
			vm.SetMetadataFault(fakecloud.MetadataFault{})
		})
	}

	It("is initialized once the service recovers", func() {
		for i, vm := range vms {
			Eventually(suite.Node(vm.Name())).Should(BeInitialized(), cases[i].name)
			Eventually(agents[i].Ready).Should(Succeed())
			Expect(suite.AgentWarnings(agents[i], "MetadataUnavailable")()).To(BeZero())
		}
	})

	It("then has an agent that holds no more than one that met no fault", func() {
		lucky := suite.JoinAgent(suite.AddVM("lucky"), harness.Launch{})
		for i, agent := range agents {
			for _, metric := range []string{"go_goroutines", "process_open_fds"} {
				Eventually(func() float64 { return Must(agent.Metric(metric)) - Must(lucky.Metric(metric)) }).
					Should(BeNumerically("<=", 0), "%s after metadata that was %s", metric, cases[i].name)
			}
		}
	})
})

var _ = Describe("The metadata service", func() {
	It("takes no public IP away by failing, and is one Event however often it is asked", func() {
		vm := workerVM()
		vm.SetPublicIP(publicIP)
		agent := suite.JoinAgent(vm, harness.Launch{})

		vm.SetMetadataFault(fakecloud.MetadataFault{Omit: []string{"ip", "accessConfigs"}})
		suite.ExpectWarning(worker, "MetadataUnavailable")
		By("not even repairing drift from what it read before")
		suite.UpdateNode(worker, func(node *corev1.Node) { delete(node.Labels, corev1.LabelTopologyZone) })
		Eventually(vm.MetadataCalls).Should(BeNumerically(">=", vm.MetadataCalls()+2))
		Expect(suite.AgentWrites(worker)()).To(HaveLen(2))
		Expect(suite.Events(worker, "MetadataUnavailable")()).To(HaveLen(1))

		vm.SetMetadataFault(fakecloud.MetadataFault{})
		Eventually(suite.Node(worker)).Should(And(BeInitialized(), HaveAddresses(internal, external, hostname)))
		Eventually(Metric(agent, "yc_node_agent_metadata_up")).Should(Equal(1.0))
		Expect(suite.Events(worker, "AddressesUpdated")()).To(BeEmpty())
	})

	It("may send 4 MiB", func() {
		vm := workerVM()
		vm.SetMetadataFault(fakecloud.MetadataFault{PadTo: replyLimit})
		suite.JoinAgent(vm, harness.Launch{})
		Expect(suite.Node(worker)()).To(HaveAddresses(internal, hostname))
	})

	It("is not asked in a tight loop where it does not hold a long poll", func() {
		vm := workerVM()
		vm.SetMetadataFault(fakecloud.MetadataFault{NoWait: true})
		began := time.Now()
		suite.JoinAgent(vm, harness.Launch{})
		expectFollowed(vm)
		Eventually(vm.MetadataCalls).Should(BeNumerically(">=", 6))
		Expect(vm.MetadataCalls()).To(BeNumerically("<=", 4+time.Since(began)/(500*time.Millisecond)))
	})

	It("is reached directly, whatever HTTP_PROXY says", func() {
		// In the VM's network the service is off loopback, and nothing listens at this proxy.
		const proxy = "http://127.0.0.1:3128"
		vm := workerVM()
		suite.JoinAgent(vm, harness.Launch{
			Network: suite.StartNetwork(vm),
			Env:     []string{"HTTP_PROXY=" + proxy, "http_proxy=" + proxy, "HTTPS_PROXY=" + proxy, "ALL_PROXY=" + proxy},
		})
		Expect(suite.Events(worker, "MetadataUnavailable")()).To(BeEmpty())
	})
})
