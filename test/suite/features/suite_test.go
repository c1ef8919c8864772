// Package features_test drives the built agent through what operators declare,
// boot taints and their gates, maintenance, and the commands that explain.
package features_test

import (
	"os"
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
	worker    = "worker-1"
	labelsKey = "k8s-node-labels"
	taintsKey = "k8s-node-taints"
	record    = "yc-node/managed"

	// aMoment is how long a spec watches for a write that a reaction would bring at once.
	aMoment = time.Second
	// promptly tells a reaction from the checks that the agent makes every 30 s or more anyway.
	promptly = 20 * time.Second
)

var (
	suite = NewSuite(harness.Options{})
	// vm and node are each spec's own, but for those of an Ordered container.
	vm   *fakecloud.VM
	node = suite.Node(worker)
)

func TestFeatures(t *testing.T) { Run(t, "Features") }

var _ = BeforeEach(OncePerOrdered, func() { vm = suite.AddVM(worker) })

func register() {
	GinkgoHelper()
	suite.RegisterNode(harness.KubeletOptions{Name: worker})
}

func join(args ...string) *harness.Program {
	GinkgoHelper()
	return suite.JoinAgent(vm, harness.Launch{Args: args})
}

// restart starts another agent in place of one, and waits for its first turn.
func restart(agent *harness.Program, args ...string) *harness.Program {
	GinkgoHelper()
	Expect(agent.Stop()).To(Succeed())
	agent = suite.StartAgent(vm, args...)
	Eventually(agent.Ready).Should(Succeed())
	return agent
}

func newConfig(text string) string {
	GinkgoHelper()
	return suite.WriteFile("config.yaml", text)
}

// save replaces a file as an editor does, by a rename.
func save(path, text string) {
	GinkgoHelper()
	Expect(os.WriteFile(path+".swp", []byte(text), 0o600)).To(Succeed())
	Expect(os.Rename(path+".swp", path)).To(Succeed())
}

// haveTaints matches a Node with exactly these taints, each as key=value:Effect.
func haveTaints(taints ...string) OmegaMatcher {
	return WithTransform(func(node *corev1.Node) []string {
		var spelled []string
		for _, taint := range node.Spec.Taints {
			spelled = append(spelled, taint.ToString())
		}
		return spelled
	}, ConsistOf(taints))
}

func lackLabel(key string) OmegaMatcher { return HaveField("Labels", Not(HaveKey(key))) }

func lackAnnotation(key string) OmegaMatcher { return HaveField("Annotations", Not(HaveKey(key))) }

func haveConditionSaying(kind corev1.NodeConditionType, status corev1.ConditionStatus, message OmegaMatcher) OmegaMatcher {
	return HaveField("Status.Conditions", ContainElement(And(HaveField("Type", kind), HaveField("Status", status), HaveField("Message", message))))
}
