package support

import (
	"context"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/yc-node/yc-node/test/fakecloud"
	"github.com/yc-node/yc-node/test/harness"
)

// RegisterNode registers a Node as a kubelet does, with no Lease or heartbeat.
func (s *Suite) RegisterNode(options harness.KubeletOptions) {
	GinkgoHelper()
	options.NoLease, options.Silent = true, true
	s.StartKubelet(options)
}

// JoinAgent registers a VM's Node, runs the agent, and waits until it has
// initialized the Node and said so.
func (s *Suite) JoinAgent(vm *fakecloud.VM, launch harness.Launch) *harness.Program {
	GinkgoHelper()
	s.RegisterNode(harness.KubeletOptions{Name: vm.Name()})
	agent := s.LaunchAgent(vm, launch)
	Eventually(func() (*corev1.Node, error) {
		if !agent.Running() {
			return nil, StopTrying("the agent has exited: " + agent.Logs())
		}
		return s.Node(vm.Name())()
	}).Should(BeInitialized())
	Eventually(Metric(agent, "yc_node_agent_node_initialized")).Should(Equal(1.0))
	return agent
}

// StartNetwork gives a VM a network namespace until the spec ends, and runs
// each of the ip commands in it.
func (s *Suite) StartNetwork(vm *fakecloud.VM, commands ...string) *harness.Network {
	GinkgoHelper()
	network := Must(s.Cluster.StartNetwork(context.Background(), vm))
	s.atEnd(network.Close)
	for _, command := range commands {
		Expect(network.IP(context.Background(), command)).To(Succeed())
	}
	return network
}

// AgentWrites is a probe of the agents' attempts to change a Node, each as its
// resource: nodes or nodes/status.
func (s *Suite) AgentWrites(node string) func() ([]string, error) {
	return func() ([]string, error) {
		requests, err := s.Cluster.Requests(harness.RequestFilter{UserAgent: harness.AgentName, Verb: "patch", Name: node, WritesOnly: true})
		resources := []string{}
		for _, request := range requests {
			resources = append(resources, request.Resource)
		}
		return resources, err
	}
}

// AgentWarnings is a probe of how many of an agent's Warnings of a reason hold now.
func (*Suite) AgentWarnings(agent *harness.Program, reason string) func() (float64, error) {
	return Metric(agent, "yc_node_agent_warnings", "reason="+reason)
}

// ExpectWarning waits for a Warning Event on a Node whose message has all the parts.
func (s *Suite) ExpectWarning(node, reason string, parts ...string) {
	GinkgoHelper()
	matchers := []OmegaMatcher{HaveField("Type", corev1.EventTypeWarning)}
	for _, part := range parts {
		matchers = append(matchers, HaveField("Message", ContainSubstring(part)))
	}
	Eventually(s.Events(node, reason)).Should(ContainElement(And(matchers...)))
}
