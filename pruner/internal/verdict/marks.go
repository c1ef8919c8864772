package verdict

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/yc-node/yc-node/internal/reason"
	"github.com/yc-node/yc-node/pkg/inventory"
	"github.com/yc-node/yc-node/pkg/keys"
)

// Taints returns the taints that a Node's VM calls for, and a notice for each
// change. These are easy to undo, so any listing that shows the VM will do.
func Taints(node *Node, survey *Survey) ([]corev1.Taint, []reason.Notice) {
	taints := node.Taints
	var changes []reason.Notice
	drop := func(which func(corev1.Taint) bool, why reason.Reason, message string) {
		if slices.ContainsFunc(taints, which) {
			taints = slices.DeleteFunc(slices.Clone(taints), which)
			changes = append(changes, node.Notice(why, fmt.Sprintf(message, node.VM())))
		}
	}
	vm := survey.VM(node)
	if vm == nil {
		// The VM may have moved, or the cloud be down. A kubelet that has posted Ready
		// since the taint shows that it runs, and the taint would keep every pod off.
		drop(func(t corev1.Taint) bool {
			return isOurOutOfService(t) && node.Ready && t.TimeAdded != nil && node.Reported > t.TimeAdded.Unix()
		}, reason.OutOfServiceTaintRemoved, "Removed the out-of-service taint, as the kubelet of the VM %s is Ready again.")
		return taints, changes
	}
	switch vm.Status {
	case inventory.Stopping, inventory.Stopped, inventory.Crashed, inventory.Deleting:
		if !slices.ContainsFunc(taints, isShutdown) {
			taints = append(slices.Clone(taints), corev1.Taint{Key: keys.TaintShutdown, Effect: corev1.TaintEffectNoSchedule})
			changes = append(changes, node.Notice(reason.ShutdownTaintAdded, fmt.Sprintf(
				"Added the shutdown taint, as the VM %s is %s. It leaves when the VM runs and the Node is Ready.", vm.ID, vm.Status)))
		}
	case inventory.Running:
		drop(isOurOutOfService, reason.OutOfServiceTaintRemoved, "Removed the out-of-service taint, as the VM %s runs again.")
		if node.Ready {
			drop(isShutdown, reason.ShutdownTaintRemoved, "Removed the shutdown taint, as the VM %s runs and the Node is Ready.")
		}
	}
	return taints, changes
}

func isShutdown(t corev1.Taint) bool {
	return t.Key == keys.TaintShutdown && t.Effect == corev1.TaintEffectNoSchedule
}

func isOurOutOfService(t corev1.Taint) bool {
	return t.Key == keys.TaintOutOfService && t.Value == keys.OutOfServiceValue
}

// WithOutOfService returns the Node's taints with our out-of-service taint.
func WithOutOfService(node *Node, now time.Time) []corev1.Taint {
	return append(slices.Clone(node.Taints), corev1.Taint{
		Key: keys.TaintOutOfService, Value: keys.OutOfServiceValue, Effect: corev1.TaintEffectNoExecute, TimeAdded: new(metav1.NewTime(now)),
	})
}

// Labels returns the labels that a Node lacks, of those that metadata cannot give.
func Labels(node *Node, survey *Survey) (map[string]string, reason.Notice) {
	vm := survey.VM(node)
	if vm == nil {
		return nil, reason.Notice{}
	}
	want := CloudLabels{vm.Platform, vm.Platform, strconv.FormatBool(vm.Preemptible)}
	if node.Labels == want {
		return nil, reason.Notice{}
	}
	labels := map[string]string{keys.LabelPreemptible: want.Preemptible}
	if vm.Platform != "" && len(content.IsLabelValue(vm.Platform)) == 0 {
		labels[keys.LabelInstanceType], labels[keys.LabelInstanceTypeBeta] = vm.Platform, vm.Platform
	} else if node.Labels.Preemptible == want.Preemptible {
		return nil, reason.Notice{}
	}
	return labels, node.Notice(reason.NodeLabeled, fmt.Sprintf(
		"Set the labels for the instance type %q and preemptible=%s, from the listing of the VM %s.", vm.Platform, want.Preemptible, vm.ID))
}
