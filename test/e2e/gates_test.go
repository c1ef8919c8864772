//go:build e2e

package e2e_test

import (
	"context"
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/yc-node/yc-node/test/guest"
	. "github.com/yc-node/yc-node/test/suite/support"
)

const (
	booting, hold = "yc-node/booting", "yc-node/hold"
	shutdownTaint = "node.cloudprovider.kubernetes.io/shutdown"
	// gatedConfig is the agent's config, with a gate that a spec opens.
	gatedConfig = "{bootTaints: [{key: " + booting + ", effect: NoSchedule}], gates: {units: [containerd.service, data.service]}}"
)

// addGateUnit adds data.service, and starts it. It does not start at a boot.
func (g worker) addGateUnit() {
	GinkgoHelper()
	g.write("/etc/systemd/system/data.service", "[Service]\nType=oneshot\nRemainAfterExit=yes\nExecStart=true\n[Install]\nWantedBy=multi-user.target\n")
	g.run("systemctl start data")
}

func haveHold(why string) OmegaMatcher {
	return HaveField("Spec.Taints", ContainElement(And(HaveField("Key", hold), HaveField("Value", why))))
}

func beReadyIn(boot string) OmegaMatcher {
	return And(HaveField("Status.NodeInfo.BootID", boot), HaveCondition(corev1.NodeReady, corev1.ConditionTrue))
}

// awaitNextBoot returns once the guest runs commands in another boot than this one.
func (g worker) awaitNextBoot(last string) {
	GinkgoHelper()
	Eventually(g.probe("cat /proc/sys/kernel/random/boot_id")).ShouldNot(HavePrefix(last))
}

// offerPod makes a pod that the scheduler binds to the Node at the first moment that it can. It returns the pod's probe.
func (w *world) offerPod(g worker) func() ([]corev1.Pod, error) {
	GinkgoHelper()
	// Unlike the default, this one is bound to a Node that is going down, too.
	w.Apply(fmt.Sprintf(`
apiVersion: v1
kind: Pod
metadata: {name: eager, labels: {app: eager}}
spec:
  nodeSelector: {kubernetes.io/hostname: %s}
  tolerations: [{key: node.kubernetes.io/not-ready, operator: Exists}, {key: node.kubernetes.io/unreachable, operator: Exists}]
  containers: [{name: pause, image: %s, args: [pause]}]
`, g.Name(), guest.HelperImage))
	DeferCleanup(func() {
		Must(w.Cluster.Kubectl(context.Background(), "", "delete", "pod", "eager", "--wait=false", "--grace-period=0", "--force"))
	})
	return w.Pods("app=eager")
}

// expectGateToHold checks that the pod was kept off until the gate is all that the Node waits for, and opens the gate.
func (w *world) expectGateToHold(g worker, pod func() ([]corev1.Pod, error)) {
	GinkgoHelper()
	Eventually(w.node(g)).Should(And(
		beReadyIn(g.bootID()),
		HaveField("Spec.Taints", ConsistOf(HaveField("Key", booting))),
		HaveField("Status.Conditions", ContainElement(HaveField("Message", "The boot taints stay, waiting for the unit data.service to be active."))),
	))
	Consistently(pod, "3s").Should(ConsistOf(HaveField("Spec.NodeName", "")))

	g.run("systemctl start data")
	Eventually(w.node(g)).Should(And(g.beItsNode(), haveNoTaint()))
	Eventually(pod).Should(ConsistOf(HaveField("Status.Phase", corev1.PodRunning)))
}
