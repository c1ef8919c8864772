// Package agent_test drives the built agent through its rules, and through
// faults of the API server and the metadata service.
package agent_test

import (
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/yc-node/yc-node/test/fakecloud"
	"github.com/yc-node/yc-node/test/harness"
	. "github.com/yc-node/yc-node/test/suite/support"
)

const (
	worker = "worker-1"
	// The addresses of workerVM's Node, and the public one that specs attach.
	internal = "InternalIP=10.128.0.7"
	hostname = "Hostname=" + worker
	publicIP = "203.0.113.7"
	external = "ExternalIP=" + publicIP

	// aMoment is how long a spec watches for a write that a reaction would bring at once.
	aMoment = time.Second
	// beforeAnIdleTurn tells a reaction from the turn that the agent makes every 30 s anyway.
	beforeAnIdleTurn = 20 * time.Second
)

var suite = NewSuite(harness.Options{})

func TestAgent(t *testing.T) { Run(t, "Agent") }

func workerVM() *fakecloud.VM {
	return suite.Cloud.AddVM(fakecloud.Spec{Name: worker, NICs: []fakecloud.NIC{{IP: "10.128.0.7"}}})
}

func register() {
	GinkgoHelper()
	suite.RegisterNode(harness.KubeletOptions{Name: worker})
}

func proxyForWorker() *harness.Proxy {
	GinkgoHelper()
	return suite.StartProxy(Must(suite.Cluster.AgentIdentity(worker)))
}

func beUntouched() OmegaMatcher {
	return And(HaveTaint(harness.UninitializedTaint), HaveField("Spec.ProviderID", ""), HaveAddresses())
}

// expectFollowed shows that the agent still follows both its Node and its VM.
func expectFollowed(vm *fakecloud.VM) {
	GinkgoHelper()
	suite.UpdateNode(vm.Name(), func(node *corev1.Node) { delete(node.Labels, corev1.LabelTopologyZone) })
	Eventually(suite.Node(vm.Name())).Should(BeInitialized())
	vm.SetPublicIP("198.51.100.99")
	Eventually(suite.Node(vm.Name())).Should(HaveField("Status.Addresses", ContainElement(HaveField("Address", "198.51.100.99"))))
}
