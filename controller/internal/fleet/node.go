package fleet

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/yc-node/yc-node/controller/internal/cluster"
	"github.com/yc-node/yc-node/internal/listing"
	"github.com/yc-node/yc-node/internal/reason"
	"github.com/yc-node/yc-node/pkg/keys"
)

// Identity returns the VM that a Node names, if it names one of Yandex Cloud's.
func Identity(node *corev1.Node) listing.Identity {
	identity, _ := listing.IdentityOf(node) // The pruner reports a malformed one.
	return identity
}

// Condition returns one of a Node's conditions, or the zero value.
func Condition(node *corev1.Node, kind corev1.NodeConditionType) corev1.NodeCondition {
	for i := range node.Status.Conditions {
		if node.Status.Conditions[i].Type == kind {
			return node.Status.Conditions[i]
		}
	}
	return corev1.NodeCondition{}
}

// IsReady reports whether a Node is Ready.
func IsReady(node *corev1.Node) bool {
	return Condition(node, corev1.NodeReady).Status == corev1.ConditionTrue
}

// IsUnreachable reports whether the control plane has stopped hearing from a Node's kubelet.
func IsUnreachable(node *corev1.Node) bool {
	return Condition(node, corev1.NodeReady).Status == corev1.ConditionUnknown
}

// IsProtected reports whether a Node is exempt from all that nobody asked for.
func IsProtected(node *corev1.Node) bool {
	_, protected := node.Annotations[keys.AnnotationProtect]
	return protected
}

// LeftToClusterAPI reports whether a Node's VM must not be started or restarted. Cluster API's
// provider for Yandex fails a Machine for good when it sees its VM stopped or restarting.
func (o Options) LeftToClusterAPI(node *corev1.Node) bool {
	return !o.ManageClusterAPINodes && metav1.HasAnnotation(node.ObjectMeta, cluster.AnnotationMachine)
}

// About names a Node.
func About(node *corev1.Node) reason.Object { return reason.Node(node.Name, node.UID) }
