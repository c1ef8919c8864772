package deploy_test

import (
	"context"
	"fmt"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/yc-node/yc-node/test/harness"
	. "github.com/yc-node/yc-node/test/suite/support"
)

var _ = Describe("With the real controller manager and scheduler", Ordered, func() {
	const controlPlane = "node-role.kubernetes.io/control-plane"
	addControlPlane := func(name string) {
		suite.StartKubelet(harness.KubeletOptions{
			Name: name, RunsPods: true, Labels: map[string]string{controlPlane: ""},
			Taints: []corev1.Taint{{Key: controlPlane, Effect: corev1.TaintEffectNoSchedule}},
		})
	}
	// readyPods probes the Nodes of a program's Ready pods that have, or lack, --dry-run.
	readyPods := func(component string, dryRun bool) func() []string {
		return func() (nodes []string) {
			selector := metav1.ListOptions{LabelSelector: "app.kubernetes.io/component=" + component}
			for _, pod := range Must(suite.Cluster.Client.CoreV1().Pods(namespace).List(context.Background(), selector)).Items {
				if harness.PodIsReady(&pod) && slices.Contains(pod.Spec.Containers[0].Args, "--dry-run") == dryRun {
					nodes = append(nodes, pod.Spec.NodeName)
				}
			}
			return nodes
		}
	}
	expectRolledOut := func() {
		GinkgoHelper()
		suite.Kubectl("-n", namespace, "rollout", "status", "--timeout=60s", "deployment/"+harness.PrunerName)
	}
	BeforeAll(func() {
		uninstall()
		suite.Kubectl("-n", namespace, "delete", "pods", "--all", "--force")
		suite.StartControllerManager([]string{"daemonset", "deployment", "replicaset"})
		suite.StartScheduler()
		addControlPlane("control-1")
		DeferCleanup(func() {
			uninstall()
			suite.Kubectl("-n", namespace, "delete", "replicasets,controllerrevisions,pods", "--all", "--force")
		})
	})

	It("the default values go from a dry run to live on one new control-plane Node", func() {
		install("pruner: {extraArgs: [--dry-run]}")
		expectRolledOut()
		install("")
		expectRolledOut()
		Expect(readyPods("pruner", false)()).To(ConsistOf("control-1"))
	})

	It("neither central program is bound to a Node whose kubelet would reject it, and both return to one that is held", func() {
		const notReady = "node.kubernetes.io/not-ready:NoSchedule"
		beUnschedulable := ConsistOf(HaveField("Status.Conditions", ContainElement(HaveField("Reason", corev1.PodReasonUnschedulable))))
		suite.Kubectl("taint", "node", "control-1", notReady, "yc-node/hold=shutting-down:NoSchedule")
		install("{pruner: {logLevel: debug}, controller: {enabled: true, controllers: [reboots], useVMServiceAccount: true}}")
		Eventually(suite.Pods("app.kubernetes.io/component=controller")).Should(beUnschedulable)
		Eventually(suite.Pods("app.kubernetes.io/component=pruner")).Should(beUnschedulable)

		By("the controller even to one that it has cordoned")
		suite.Kubectl("cordon", "control-1")
		suite.Kubectl("taint", "node", "control-1", notReady+"-")
		Eventually(readyPods("controller", false)).Should(ConsistOf("control-1"))
		suite.Kubectl("uncordon", "control-1")
		Eventually(readyPods("pruner", false)).Should(ConsistOf("control-1"))
		suite.Kubectl("taint", "node", "control-1", "yc-node/hold-")
	})

	It("a replica that has no Node keeps no old pruner running", func() {
		install("pruner: {replicas: 2, extraArgs: [--dry-run]}")
		Eventually(readyPods("pruner", true)).Should(HaveLen(1))
		install("pruner: {replicas: 2}")
		Eventually(readyPods("pruner", false)).Should(HaveLen(1))
		Expect(readyPods("pruner", true)()).To(BeEmpty())
	})

	It("they roll out on three, and so do two replicas", func() {
		addControlPlane("control-2")
		addControlPlane("control-3")
		install("pruner: {replicas: 2, extraArgs: [--dry-run]}")
		expectRolledOut()
		install("")
		expectRolledOut()
		Expect(readyPods("pruner", false)()).To(HaveLen(1))
	})

	DescribeTable("an agent reaches every new Node", func(tolerations string) {
		install("agent: {extraArgs: [--dry-run]}")
		Eventually(readyPods("agent", true)).Should(HaveLen(3))
		install("agent: {tolerations: " + tolerations + "}")
		Eventually(readyPods("agent", false)).Should(HaveLen(3))
	}, Entry("with no tolerations", "[]"), Entry("with null", "null"), Entry("with the operator's own", "[{key: gpu, operator: Exists}]"))

	It("dead Nodes do not stop the agents' rollout", func() {
		install("agent: {extraArgs: [--dry-run]}")
		var workers []*harness.Kubelet
		for i := range 3 {
			workers = append(workers, suite.StartKubelet(harness.KubeletOptions{Name: fmt.Sprint("worker-", i), RunsPods: true}))
		}
		Eventually(readyPods("agent", true)).Should(HaveLen(6))
		for _, dead := range workers[:2] {
			dead.Stop()
			// As the node lifecycle controller does.
			pod := suite.Kubectl("-n", namespace, "get", "pods", "--field-selector=spec.nodeName="+dead.Name(), "-o=name")
			suite.Kubectl("-n", namespace, "patch", strings.TrimSpace(pod), "--subresource=status", "-p", `{"status":{"conditions":[{"type":"Ready","status":"False"}]}}`)
		}

		install("")
		Eventually(readyPods("agent", false)).Should(ConsistOf("control-1", "control-2", "control-3", "worker-2"))
	})
})
