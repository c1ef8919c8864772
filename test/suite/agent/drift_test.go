package agent_test

import (
	"context"
	"errors"
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/yc-node/yc-node/test/harness"
	. "github.com/yc-node/yc-node/test/suite/support"
)

var _ = Describe("What others write", func() {
	It("survives, also when it lands just before each of the agent's writes", func() {
		const rivals = 4
		proxy := proxyForWorker()
		proxy.SetHooks(harness.ProxyHooks{Before: func(ctx context.Context, request harness.ProxyRequest) error {
			// The status goes through at the third try, and so does the rest.
			n := len(proxy.Requests(harness.ProxyRequest.IsNodeWrite))
			if !request.IsNodeWrite() || n == 3 || n > rivals+1 {
				return nil
			}
			key := fmt.Sprintf("example.com/rival-%d", n)
			return errors.Join(
				suite.Cluster.UpdateNode(ctx, worker, func(node *corev1.Node) {
					node.Labels[key], node.Annotations[key] = "theirs", "theirs"
					node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: key, Effect: corev1.TaintEffectNoSchedule})
				}),
				suite.Cluster.UpdateNodeStatus(ctx, worker, func(node *corev1.Node) {
					node.Status.Conditions = append(node.Status.Conditions,
						corev1.NodeCondition{Type: corev1.NodeConditionType(key), Status: corev1.ConditionTrue})
				}),
			)
		}})
		agent := suite.JoinAgent(workerVM(), harness.Launch{Kubeconfig: proxy.Kubeconfig})

		node := Must(suite.Node(worker)())
		for _, n := range []int{1, 2, 4, 5} {
			key := fmt.Sprintf("example.com/rival-%d", n)
			Expect(node).To(And(HaveTaint(key), HaveLabel(key, "theirs"), HaveAnnotation(key, "theirs"),
				HaveCondition(corev1.NodeConditionType(key), corev1.ConditionTrue)))
		}
		Expect(agent.Metric("yc_node_agent_api_writes_total", "result=conflict")).To(BeEquivalentTo(rivals))
	})

	It("survives whole where the Node had it from the start", func() {
		suite.RegisterNode(harness.KubeletOptions{
			Name:   worker,
			Taints: []corev1.Taint{{Key: "node.cilium.io/agent-not-ready", Value: "true", Effect: corev1.TaintEffectNoExecute}},
			Customize: func(node *corev1.Node) {
				node.Spec.PodCIDR, node.Spec.Unschedulable = "10.244.1.0/24", true
				node.Status.Images = []corev1.ContainerImage{{Names: []string{"pause:3.10"}}}
				node.Status.Conditions = append(node.Status.Conditions,
					corev1.NodeCondition{Type: corev1.NodeNetworkUnavailable, Status: corev1.ConditionTrue})
			},
		})
		before := Must(suite.Node(worker)())
		suite.StartAgent(workerVM())
		Eventually(suite.Node(worker)).Should(BeInitialized())

		after := Must(suite.Node(worker)())
		after.Spec.ProviderID, after.Status.Addresses = "", nil
		before.Spec.Taints = before.Spec.Taints[:1]
		Expect(after.Spec).To(Equal(before.Spec))
		Expect(after.Status).To(Equal(before.Status))
	})
})

var _ = Describe("Drift", func() {
	It("is repaired at once, and reported", func() {
		suite.JoinAgent(workerVM(), harness.Launch{})
		converged := Must(suite.Node(worker)())

		suite.UpdateNode(worker, func(node *corev1.Node) {
			node.Labels[corev1.LabelTopologyZone] = "elsewhere"
			delete(node.Labels, corev1.LabelFailureDomainBetaRegion)
			delete(node.Annotations, harness.FolderAnnotation)
			node.Spec.Taints = []corev1.Taint{{Key: harness.UninitializedTaint, Effect: corev1.TaintEffectNoSchedule}}
		})
		Eventually(suite.Node(worker), beforeAnIdleTurn).Should(And(
			HaveField("Labels", converged.Labels), HaveField("Annotations", converged.Annotations), HaveField("Spec", converged.Spec)))

		suite.UpdateNodeStatus(worker, func(node *corev1.Node) { node.Status.Addresses[0].Address = "10.0.0.99" })
		Eventually(suite.Node(worker), beforeAnIdleTurn).Should(HaveAddresses(internal, hostname))
		Eventually(suite.Messages(worker, "AddressesUpdated")).Should(ConsistOf(ContainSubstring("10.0.0.99")))
	})

	It("includes a Node that is deleted and registered again, however often", func() {
		agent := suite.JoinAgent(workerVM(), harness.Launch{})
		for range 7 {
			suite.DeleteNode(worker)
			Eventually(Metric(agent, "yc_node_agent_node_initialized")).Should(BeZero())
			register()
			Eventually(suite.Node(worker)).Should(BeInitialized())
		}
		Eventually(suite.Events(worker, "")).Should(And(HaveLen(8), HaveEach(HaveField("Reason", "NodeInitialized"))))
		Eventually(suite.AgentWrites(worker)).Should(HaveLen(2 * 8))
	})

	It("is not fought over with a kubelet that lacks --cloud-provider=external", func() {
		vm := workerVM()
		suite.StartKubelet(harness.KubeletOptions{
			Name: worker, Untainted: true, NoLease: true, RewriteAddresses: true,
			Addresses: []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: "172.17.0.1"}},
		})
		agent := suite.StartAgent(vm)
		suite.ExpectWarning(worker, "WritesUndone", "addresses", "--cloud-provider=external")

		// The kubelet undoes them four times a second.
		writes := Metric(agent, "yc_node_agent_api_writes_total", "result=ok")
		Consistently(writes).Should(BeNumerically("<=", Must(writes())+1))
		Expect(suite.Events(worker, "WritesUndone")()).To(HaveLen(1))

		By("still repairing what is not in dispute")
		suite.UpdateNode(worker, func(node *corev1.Node) { delete(node.Labels, corev1.LabelTopologyZone) })
		Eventually(suite.Node(worker)).Should(HaveLabel(corev1.LabelTopologyZone, "ru-central1-a"))
	})
})
