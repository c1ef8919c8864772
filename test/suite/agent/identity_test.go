package agent_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/yc-node/yc-node/test/fakecloud"
	"github.com/yc-node/yc-node/test/harness"
	. "github.com/yc-node/yc-node/test/suite/support"
)

var _ = Describe("A Node's identity", func() {
	const olderForm = "yandex://" + fakecloud.DefaultFolder + "/ru-central1-a/" + worker

	It("is set on a Node that registered untainted", func() {
		vm := workerVM()
		suite.RegisterNode(harness.KubeletOptions{Name: worker, Untainted: true})
		suite.StartAgent(vm)
		Eventually(suite.Node(worker)).Should(And(BeInitialized(), HaveField("Spec.ProviderID", vm.ProviderID())))
	})

	It("may come from the kubelet's --provider-id", func() {
		vm := workerVM()
		suite.RegisterNode(harness.KubeletOptions{Name: worker, ProviderID: vm.ProviderID()})
		suite.StartAgent(vm)
		Eventually(suite.Node(worker)).Should(And(BeInitialized(), Not(HaveField("Annotations", HaveKey("yc-node/instance-id")))))
	})

	It("may have the older form, and then outlasts a rename and a move of the VM", func() {
		vm := workerVM()
		suite.RegisterNode(harness.KubeletOptions{Name: worker, ProviderID: olderForm})
		suite.StartAgent(vm)
		Eventually(suite.Node(worker)).Should(And(
			BeInitialized(), HaveField("Spec.ProviderID", olderForm), HaveAnnotation("yc-node/instance-id", vm.ID())))

		vm.Update(func(s *fakecloud.Spec) { s.Name, s.Folder = "renamed", "b1g0another000folder" })
		Eventually(suite.Node(worker)).Should(HaveAnnotation("yc-node/folder-id", "b1g0another000folder"))
		Expect(suite.Events(worker, "ProviderIDMismatch")()).To(BeEmpty())
	})

	DescribeTable("is left unchanged where it names another machine, with both IDs and the remedy",
		func(providerID string) {
			vm := workerVM()
			suite.RegisterNode(harness.KubeletOptions{Name: worker, ProviderID: providerID})
			agent := suite.StartAgent(vm)
			suite.ExpectWarning(worker, "ProviderIDMismatch", providerID, vm.ID(), "kubectl delete node "+worker)
			Expect(suite.AgentWrites(worker)()).To(BeEmpty())

			By("following the remedy")
			suite.DeleteNode(worker)
			register()
			Eventually(suite.Node(worker)).Should(BeInitialized())
			Eventually(suite.AgentWarnings(agent, "ProviderIDMismatch")).Should(BeZero())
		},
		Entry("an older VM whose name this one reuses", "yandex://fhm0an0older0machine"),
		Entry("the older form with another name", olderForm+"0"),
		Entry("the older form with another folder", "yandex://b1g0another000folder/ru-central1-a/"+worker),
		Entry("another provider's", "k3s://"+worker),
	)

	It("does not depend on the VM's name", func() {
		vm := suite.Cloud.AddVM(fakecloud.Spec{Zone: "kz1-a"})
		suite.RegisterNode(harness.KubeletOptions{Name: "db.example.com"})
		suite.LaunchAgent(vm, harness.Launch{NodeName: "db.example.com"})
		Eventually(suite.Node("db.example.com")).Should(And(BeInitialized(), HaveLabel("topology.kubernetes.io/region", "kz1")))
	})

	It("is found under the kubelet's spelling of a host named in upper case", func() {
		suite.JoinAgent(workerVM(), harness.Launch{
			Unset:   []string{"NODE_NAME"},
			Wrapper: []string{"unshare", "--map-root-user", "--uts", "sh", "-c", `hostname WORKER-1 && exec "$0" "$@"`},
		})
		Expect(suite.Node(worker)()).To(HaveAddresses(internal, hostname))
	})
})
