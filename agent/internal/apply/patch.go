package apply

import (
	"github.com/yc-node/yc-node/agent/internal/plan"
	"github.com/yc-node/yc-node/internal/kube"
)

// statusPatch returns the plan's changes to the Node's status.
func statusPatch(p plan.Plan) kube.StatusPatch {
	var patch kube.StatusPatch
	for _, change := range p.Changes {
		if change.Field == plan.Addresses {
			patch.Addresses = p.Want.Status.Addresses
		}
		for _, condition := range p.Want.Status.Conditions {
			if change.Field == plan.Condition && change.Key == string(condition.Type) {
				patch.Conditions = append(patch.Conditions, condition)
			}
		}
	}
	return patch
}

// nodePatch returns the plan's other changes.
func nodePatch(p plan.Plan) kube.NodePatch {
	patch := kube.NodePatch{Labels: map[string]*string{}, Annotations: map[string]*string{}}
	for _, change := range p.Changes {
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
			patch.Taints = &p.Want.Spec.Taints
		case plan.Addresses, plan.Condition:
		}
	}
	return patch
}
