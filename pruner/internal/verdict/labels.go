package verdict

import (
	"fmt"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"

	"github.com/yc-node/yc-node/internal/listing"
	"github.com/yc-node/yc-node/internal/reason"
	"github.com/yc-node/yc-node/pkg/keys"
)

// CloudLabels are the values of the labels that come from the listing.
type CloudLabels struct{ InstanceType, InstanceTypeBeta, Preemptible string }

func cloudLabelsOf(node *corev1.Node) CloudLabels {
	return CloudLabels{node.Labels[keys.LabelInstanceType], node.Labels[keys.LabelInstanceTypeBeta], node.Labels[keys.LabelPreemptible]}
}

// Labels returns the labels that a Node lacks, of those that metadata cannot give.
func Labels(node *Node, listings *listing.Listings) (map[string]string, reason.Notice) {
	vm := listings.Find(node.Identity)
	if vm == nil {
		return nil, reason.Notice{}
	}
	want := CloudLabels{vm.Platform, vm.Platform, strconv.FormatBool(vm.Preemptible)}
	if node.Labels == want {
		return nil, reason.Notice{}
	}
	labels := map[string]string{keys.LabelPreemptible: want.Preemptible}
	if vm.Platform != "" && len(content.IsLabelValue(vm.Platform)) == 0 {
		labels[keys.LabelInstanceType] = vm.Platform
		labels[keys.LabelInstanceTypeBeta] = vm.Platform
	} else if node.Labels.Preemptible == want.Preemptible {
		return nil, reason.Notice{}
	}
	return labels, node.Notice(reason.NodeLabeled, fmt.Sprintf(
		"Set the labels for the instance type %q and preemptible=%s, from the listing of the VM %s.", vm.Platform, want.Preemptible, vm.ID))
}
