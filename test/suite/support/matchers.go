package support

import (
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gcustom"
	"github.com/onsi/gomega/types"
	corev1 "k8s.io/api/core/v1"

	"github.com/yc-node/yc-node/test/harness"
)

// These match a *corev1.Node. On a failure they print the part that matters.

// BeInitialized matches a Node with its providerID, topology labels and an
// address, and without the uninitialized taint.
func BeInitialized() types.GomegaMatcher {
	return gcustom.MakeMatcher(func(node *corev1.Node) (bool, error) { return harness.Initialized(node), nil }).
		WithTemplate("Expected {{.Actual.Name}} {{.To}} be initialized. It has providerID {{printf \"%q\" .Actual.Spec.ProviderID}}," +
			"\ntaints {{.Actual.Spec.Taints}},\nlabels {{.Actual.Labels}}\nand addresses {{.Actual.Status.Addresses}}")
}

// BeUntouched matches a Node with no cordon, label or annotation of a reboot.
func BeUntouched() types.GomegaMatcher {
	return And(
		HaveField("Spec.Unschedulable", false),
		HaveField("Labels", Not(HaveKey(corev1.LabelNodeExcludeBalancers))),
		HaveField("Annotations", Not(HaveKey(ContainSubstring("reboot")))),
	)
}

// HaveTaint matches a Node that has a taint with this key.
func HaveTaint(key string) types.GomegaMatcher {
	return HaveField("Spec.Taints", ContainElement(HaveField("Key", key)))
}

// HaveLabel matches a Node that has this label.
func HaveLabel(key, value string) types.GomegaMatcher {
	return HaveField("Labels", HaveKeyWithValue(key, value))
}

// HaveAnnotation matches a Node that has this annotation.
func HaveAnnotation(key, value string) types.GomegaMatcher {
	return HaveField("Annotations", HaveKeyWithValue(key, value))
}

// HaveCondition matches a Node whose condition of this type has this status.
func HaveCondition(kind corev1.NodeConditionType, status corev1.ConditionStatus) types.GomegaMatcher {
	return HaveField("Status.Conditions", ContainElement(And(HaveField("Type", kind), HaveField("Status", status))))
}

// HaveAddresses matches a Node with exactly these addresses in this order, each
// given as "InternalIP=10.128.0.2".
func HaveAddresses(addresses ...string) types.GomegaMatcher {
	return WithTransform(func(node *corev1.Node) []string {
		var actual []string
		for _, address := range node.Status.Addresses {
			actual = append(actual, string(address.Type)+"="+address.Address)
		}
		return actual
	}, HaveExactElements(addresses))
}
