package apply

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/yc-node/yc-node/agent/internal/plan"
	"github.com/yc-node/yc-node/internal/kube"
)

// statusPatch returns changes to the Node's status as a patch.
func statusPatch(changes []plan.Change, want *corev1.Node) kube.StatusPatch {
	var patch kube.StatusPatch
	for _, change := range changes {
		if change.Field == plan.Addresses {
			patch.Addresses = want.Status.Addresses
		} else {
			patch.Conditions = append(patch.Conditions, change.Condition)
		}
	}
	return patch
}

// nodePatch returns the other changes to a Node as a patch.
func nodePatch(node *corev1.Node, changes []plan.Change) kube.NodePatch {
	patch := kube.NodePatch{Labels: map[string]*string{}, Annotations: map[string]*string{}}
	taints := node.Spec.Taints
	for _, change := range changes {
		value := &change.Value
		if change.Remove {
			value = nil
		}
		switch change.Field {
		case plan.Label:
			patch.Labels[change.Key] = value
		case plan.Annotation:
			patch.Annotations[change.Key] = value
		case plan.ProviderID:
			patch.ProviderID = change.Value
		case plan.Taint:
			taints = plan.EditTaints(taints, change.ChangeID)
			patch.Taints = &taints
		case plan.Addresses, plan.Condition:
		}
	}
	return patch
}
