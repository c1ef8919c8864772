package agent_test

import (
	"context"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/yc-node/yc-node/test/fakecloud"
	"github.com/yc-node/yc-node/test/harness"
	. "github.com/yc-node/yc-node/test/suite/support"
)

var _ = Describe("A new Node", Ordered, func() {
	var (
		vm    *fakecloud.VM
		agent *harness.Program
	)
	requests := func(filter harness.RequestFilter) func() ([]harness.Request, error) {
		filter.UserAgent = harness.AgentName
		return suite.Requests(filter)
	}

	It("finds the agent waiting, with the metadata already read", func() {
		vm = workerVM()
		agent = suite.StartAgent(vm)
		Eventually(agent.Ready).Should(Succeed())
		Eventually(vm.OpenPolls).Should(Equal(1))
		Eventually(requests(harness.RequestFilter{OpenOnly: true})).Should(HaveLen(1))
	})

	It("gets its addresses, providerID, labels and folder, with no further read", func() {
		metadataCalls := vm.MetadataCalls()
		suite.RegisterNode(harness.KubeletOptions{Name: "a-neighbor"})
		register()
		Eventually(suite.Node(worker)).Should(BeInitialized())
		Expect(suite.Node(worker)()).To(And(
			HaveAddresses(internal, hostname),
			HaveField("Spec.ProviderID", "yandex://"+vm.ID()),
			HaveField("Spec.Taints", BeEmpty()),
			HaveLabel("topology.kubernetes.io/zone", "ru-central1-a"),
			HaveLabel("topology.kubernetes.io/region", "ru-central1"),
			HaveLabel("failure-domain.beta.kubernetes.io/zone", "ru-central1-a"),
			HaveLabel("failure-domain.beta.kubernetes.io/region", "ru-central1"),
			HaveAnnotation("yc-node/folder-id", fakecloud.DefaultFolder),
			Not(HaveField("Annotations", HaveKey("yc-node/managed"))),
			HaveField("Status.Conditions", HaveLen(1)),
		))
		Expect(vm.MetadataCalls()).To(Equal(metadataCalls))
		Expect(requests(harness.RequestFilter{Verb: "get"})()).To(BeEmpty())
	})

	It("costs two writes, the status first, and one Event", func() {
		Eventually(suite.AgentWrites(worker)).Should(Equal([]string{"nodes/status", "nodes"}))
		Eventually(suite.Events(worker, "")).Should(ConsistOf(And(
			HaveField("Type", corev1.EventTypeNormal),
			HaveField("Reason", "NodeInitialized"),
			HaveField("Message", ContainSubstring(vm.ProviderID())),
			HaveField("Source.Component", harness.AgentName),
			HaveField("InvolvedObject.UID", Must(suite.Node(worker)()).UID),
		)))
		Eventually(requests(harness.RequestFilter{Resource: "events"})).Should(HaveLen(1))
	})

	It("is the only Node that the agent watches or touches", func() {
		Expect(requests(harness.RequestFilter{Resource: "nodes"})()).To(HaveEach(HaveField("Name", worker)))
		Expect(suite.Node("a-neighbor")()).To(beUntouched())
	})

	It("then costs one watch and one long poll, also while its kubelet and others write", func() {
		before, metadataCalls := Must(requests(harness.RequestFilter{})()), vm.MetadataCalls()
		suite.UpdateNode(worker, func(node *corev1.Node) { node.Labels["team"] = "search" })
		suite.UpdateNodeStatus(worker, func(node *corev1.Node) { node.Status.NodeInfo.KernelVersion = "6.8" })

		Consistently(requests(harness.RequestFilter{})).Should(HaveLen(len(before)))
		Expect(requests(harness.RequestFilter{Verb: "watch"})()).To(ConsistOf(HaveField("Open", true)))
		Expect(vm.MetadataCalls()).To(Equal(metadataCalls))
		Expect(vm.OpenPolls()).To(Equal(1))
	})

	It("costs no write when the agent restarts, or when metadata changes elsewhere", func() {
		Expect(agent.Stop()).To(Succeed())
		agent = suite.StartAgent(vm)
		Eventually(Metric(agent, "yc_node_agent_node_initialized")).Should(Equal(1.0))
		vm.SetAttribute("serial-port-enable", "1")
		Consistently(suite.AgentWrites(worker), aMoment).Should(HaveLen(2))
		Expect(suite.Events(worker, "")()).To(HaveLen(1))
	})
})

var _ = Describe("The order of the writes", func() {
	It("keeps the taint while the addresses cannot be written", func() {
		proxy := proxyForWorker()
		released := make(chan struct{})
		proxy.SetHooks(harness.ProxyHooks{Before: func(ctx context.Context, request harness.ProxyRequest) error {
			if request.IsNodeWrite() {
				select {
				case <-released:
				case <-ctx.Done():
				}
			}
			return ctx.Err()
		}})
		register()
		suite.LaunchAgent(workerVM(), harness.Launch{Kubeconfig: proxy.Kubeconfig})

		writes := func() []harness.ProxyRequest { return proxy.Requests(harness.ProxyRequest.IsNodeWrite) }
		Eventually(writes).ShouldNot(BeEmpty())
		Consistently(writes, aMoment).Should(HaveEach(HaveField("Path", HaveSuffix("/status"))))
		close(released)
		Eventually(suite.Node(worker)).Should(BeInitialized())
	})

	It("writes the addresses again if they are wiped between the two writes", func(ctx context.Context) {
		proxy := proxyForWorker()
		proxy.SetHooks(harness.ProxyHooks{Before: atWrite(proxy, 2, func(ctx context.Context) error {
			return suite.Cluster.UpdateNodeStatus(ctx, worker, func(node *corev1.Node) { node.Status.Addresses = nil })
		})})
		suite.JoinAgent(workerVM(), harness.Launch{Kubeconfig: proxy.Kubeconfig})
		Expect(suite.Watcher.Check(ctx)).To(Succeed())
		Eventually(suite.AgentWrites(worker)).Should(Equal([]string{"nodes/status", "nodes", "nodes/status", "nodes"}))
	})
})

// atWrite returns a hook that acts at the agent's nth write to its Node.
func atWrite(proxy *harness.Proxy, n int, act func(context.Context) error) harness.ProxyHook {
	return func(ctx context.Context, request harness.ProxyRequest) error {
		if request.IsNodeWrite() && len(proxy.Requests(harness.ProxyRequest.IsNodeWrite)) == n {
			return act(ctx)
		}
		return nil
	}
}
