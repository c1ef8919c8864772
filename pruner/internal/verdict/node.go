// Package verdict is the pruner's decision: from a Node, the listings and the
// evidence gathered over time, what to do and by which rule. It does no I/O, and
// reads no clock.
package verdict

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/yc-node/yc-node/internal/reason"
	"github.com/yc-node/yc-node/pkg/keys"
	"github.com/yc-node/yc-node/pkg/providerid"
)

// Node is all that the pruner keeps of a Node. It is never changed once made.
type Node struct {
	Name            string
	UID             types.UID
	ResourceVersion string
	Created         time.Time

	Identity
	// IDFault is why the providerID does not parse, or providerid.ErrForeign.
	IDFault       error
	HasProviderID bool

	Protected, Terminating bool
	Ready                  bool
	// Reported is when the kubelet last posted its status, by its own clock, in
	// seconds. It is 0 where the status is not the kubelet's.
	Reported int64

	Taints []corev1.Taint
	Labels CloudLabels
}

// Identity is which VM a Node stands for.
type Identity struct {
	// InstanceID is empty for an older providerID that the agent has not completed.
	InstanceID string
	// NamedFolder and VMName are those of an older providerID.
	NamedFolder, VMName string
	// Folder is the one that the Node records, if it does.
	Folder string
}

// CloudLabels are the values of the labels that come from the listing.
type CloudLabels struct{ InstanceType, InstanceTypeBeta, Preemptible string }

// NodeOf cuts a Node down to what decisions read.
func NodeOf(node *corev1.Node) *Node {
	n := &Node{
		Name: node.Name, UID: node.UID, ResourceVersion: node.ResourceVersion, Created: node.CreationTimestamp.Time,
		HasProviderID: node.Spec.ProviderID != "",
		Terminating:   node.DeletionTimestamp != nil,
		Taints:        node.Spec.Taints,
		Labels: CloudLabels{
			node.Labels[keys.LabelInstanceType], node.Labels[keys.LabelInstanceTypeBeta], node.Labels[keys.LabelPreemptible],
		},
	}
	_, n.Protected = node.Annotations[keys.AnnotationProtect]

	id, err := providerid.Parse(node.Spec.ProviderID)
	n.IDFault = err
	n.Identity = Identity{InstanceID: id.InstanceID, NamedFolder: id.Folder, VMName: id.Name, Folder: id.Folder}
	if recorded := node.Annotations[keys.AnnotationInstanceID]; id.ByName() && providerid.ValidPart(recorded) {
		n.InstanceID = recorded
	}
	if recorded := node.Annotations[keys.AnnotationFolderID]; recorded != "" {
		n.Folder = recorded
	}

	for _, condition := range node.Status.Conditions {
		if condition.Type == corev1.NodeReady && condition.Status != corev1.ConditionUnknown {
			n.Ready, n.Reported = condition.Status == corev1.ConditionTrue, condition.LastHeartbeatTime.Unix()
		}
	}
	return n
}

// Notice returns a notice about the Node.
func (n *Node) Notice(why reason.Reason, message string) reason.Notice {
	return reason.Notice{Reason: why, Message: message, Node: n.Name, UID: n.UID}
}

// VM names the Node's VM for people.
func (id Identity) VM() string {
	if id.InstanceID != "" {
		return id.InstanceID
	}
	return id.VMName
}

func (n *Node) tainted(key string) bool {
	return slices.ContainsFunc(n.Taints, func(t corev1.Taint) bool { return t.Key == key })
}
