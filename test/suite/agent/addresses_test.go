package agent_test

import (
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/yc-node/yc-node/test/fakecloud"
	"github.com/yc-node/yc-node/test/harness"
	. "github.com/yc-node/yc-node/test/suite/support"
)

// threeNICVM has addresses that are out of numeric order, so that sorting would show.
func threeNICVM() *fakecloud.VM {
	return suite.Cloud.AddVM(fakecloud.Spec{Name: worker, NICs: []fakecloud.NIC{
		{Subnet: "e9b0front", IP: "10.9.0.7", PublicIP: publicIP},
		{Subnet: "e9b0back", IP: "10.1.0.7"},
		{Subnet: "e9b0storage", IP: "10.5.0.7"},
	}})
}

var _ = Describe("A Node's addresses", func() {
	DescribeTable("follow the subnet flags",
		func(args []string, addresses ...string) {
			suite.JoinAgent(threeNICVM(), harness.Launch{Args: args})
			Expect(suite.Node(worker)()).To(HaveAddresses(append(addresses, external, hostname)...))
		},
		Entry("with none, every NIC is internal, in order", nil, "InternalIP=10.9.0.7", "InternalIP=10.1.0.7", "InternalIP=10.5.0.7"),
		Entry("internal by ID", []string{"--internal-subnets=e9b0back"}, "InternalIP=10.1.0.7"),
		Entry("internal by CIDR and ID, still in the NICs' order", []string{"--internal-subnets=10.5.0.0/16, e9b0front"},
			"InternalIP=10.9.0.7", "InternalIP=10.5.0.7"),
		Entry("external by CIDR", []string{"--external-subnets=10.9.0.0/24"},
			"InternalIP=10.1.0.7", "InternalIP=10.5.0.7", "ExternalIP=10.9.0.7"),
		Entry("both", []string{"--internal-subnets=e9b0storage", "--external-subnets=e9b0front"},
			"InternalIP=10.5.0.7", "ExternalIP=10.9.0.7"),
	)

	It("are withheld, with the taint, where the flags leave no internal one", func() {
		register()
		suite.StartAgent(threeNICVM(), "--internal-subnets=e9b0elsewhere")
		suite.ExpectWarning(worker, "NoInternalAddress", "--internal-subnets", "10.1.0.7 in e9b0back")
		Expect(suite.Node(worker)()).To(beUntouched())
	})

	It("list a public IP once that metadata lists twice", func() {
		vm := threeNICVM()
		vm.Update(func(s *fakecloud.Spec) { s.NICs, s.NICs[1].PublicIP = s.NICs[:2], publicIP })
		suite.JoinAgent(vm, harness.Launch{})
		Expect(suite.Node(worker)()).To(HaveAddresses("InternalIP=10.9.0.7", "InternalIP=10.1.0.7", external, hostname))
	})

	It("keep the order of 32 NICs from one sync to the next", func() {
		var nics []fakecloud.NIC
		var addresses []string
		for i := range 32 {
			nics = append(nics, fakecloud.NIC{IP: fmt.Sprintf("10.%d.0.7", i*7%32)})
			addresses = append(addresses, "InternalIP="+nics[i].IP)
		}
		vm := suite.Cloud.AddVM(fakecloud.Spec{Name: worker, NICs: nics})
		suite.JoinAgent(vm, harness.Launch{})
		for i := range 5 {
			address := fmt.Sprintf("203.0.113.%d", i+1)
			vm.SetPublicIP(address)
			Eventually(suite.Node(worker)).Should(HaveAddresses(append(addresses, "ExternalIP="+address, hostname)...))
		}
		Eventually(suite.AgentWrites(worker)).Should(HaveLen(2 + 5))
	})

	It("follow a public IP that is attached and detached, however metadata shows its absence", func() {
		vm := workerVM()
		suite.JoinAgent(vm, harness.Launch{})
		for _, form := range []fakecloud.NoPublicIPForm{fakecloud.AccessConfigsAbsent, fakecloud.AccessConfigsEmpty, fakecloud.ExternalIPEmpty} {
			vm.SetPublicIP(publicIP)
			Eventually(suite.Node(worker)).Should(HaveAddresses(internal, external, hostname))
			vm.Update(func(s *fakecloud.Spec) { s.NICs[0].PublicIP, s.NoPublicIP = "", form })
			Eventually(suite.Node(worker)).Should(HaveAddresses(internal, hostname))
		}
		Eventually(suite.Messages(worker, "AddressesUpdated")).Should(And(HaveLen(6), HaveEach(ContainSubstring(publicIP))))
		Expect(suite.Events(worker, "WritesUndone")()).To(BeEmpty())
	})

	It("keep the kubelet's Hostname, and lose an IP that the VM does not have", func() {
		suite.RegisterNode(harness.KubeletOptions{Name: worker, Addresses: []corev1.NodeAddress{
			{Type: corev1.NodeHostName, Address: "box.example.com"},
			{Type: corev1.NodeInternalIP, Address: "172.17.0.1"},
		}})
		suite.StartAgent(workerVM())
		Eventually(suite.Node(worker)).Should(And(BeInitialized(), HaveAddresses(internal, "Hostname=box.example.com")))
	})

	It("follow the VM to another zone, as its labels do", func() {
		vm := workerVM()
		suite.JoinAgent(vm, harness.Launch{})
		vm.Update(func(s *fakecloud.Spec) { s.Zone, s.NICs[0].IP = "ru-central1-d", "10.130.0.4" })
		Eventually(suite.Node(worker)).Should(And(
			HaveAddresses("InternalIP=10.130.0.4", hostname),
			HaveLabel(corev1.LabelTopologyZone, "ru-central1-d"),
			HaveLabel(corev1.LabelFailureDomainBetaZone, "ru-central1-d"),
		))
	})
})
