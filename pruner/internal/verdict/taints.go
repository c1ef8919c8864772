package verdict

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/yc-node/yc-node/internal/listing"
	"github.com/yc-node/yc-node/internal/reason"
	"github.com/yc-node/yc-node/pkg/inventory"
	"github.com/yc-node/yc-node/pkg/keys"
)

// TaintChange is a Node's taints as they should be, with a notice for each difference.
type TaintChange struct {
	Taints  []corev1.Taint
	Notices []reason.Notice
}

// Taints returns the taints that a Node's VM calls for. These are easy to undo, so
// any listing that shows the VM will do. heardFrom says that the Node IsBack,
// which matters where KubeletDecidesTaints.
func Taints(node *Node, listings *listing.Listings, heardFrom bool) TaintChange {
	change := TaintChange{Taints: node.Taints}
	remove := func(which func(corev1.Taint) bool, why reason.Reason, message string) {
		if slices.ContainsFunc(change.Taints, which) {
			change.Taints = slices.DeleteFunc(slices.Clone(change.Taints), which)
			change.Notices = append(change.Notices, node.Notice(why, fmt.Sprintf(message, node.VM())))
		}
	}
	vm := listings.Find(node.Identity)
	switch {
	case vm == nil:
		// The VM may have moved, or the cloud be down. Its kubelet can still show that it runs.
		isBack := heardFrom && KubeletDecidesTaints(node, listings)
		if isBack || postedReadySinceOutOfService(node) {
			remove(isOurOutOfService, reason.OutOfServiceTaintRemoved, "Removed the out-of-service taint, as the kubelet of the VM %s is Ready again.")
		}
		if isBack && !node.AwaitsAgent() {
			remove(isShutdown, reason.ShutdownTaintRemoved,
				"Removed the shutdown taint, as the kubelet is Ready and renews its Lease, and no listing says that the VM %s is off.")
		}
	case vm.Status == inventory.Running:
		remove(isOurOutOfService, reason.OutOfServiceTaintRemoved, "Removed the out-of-service taint, as the VM %s runs again.")
		if node.Ready && node.Boot == nil {
			remove(isShutdown, reason.ShutdownTaintRemoved, "Removed the shutdown taint, as the VM %s runs and the Node is Ready.")
		} else if node.Ready && node.Boot.Recorded && heardFrom {
			remove(isShutdown, reason.ShutdownTaintRemoved, "Removed the shutdown taint, as the VM %s runs, the Node is Ready, and its agent has recorded this boot.")
		}
	case node.isOff(vm.Status) && !slices.ContainsFunc(node.Taints, isShutdown):
		change.Taints = append(slices.Clone(node.Taints), corev1.Taint{Key: keys.TaintShutdown, Effect: corev1.TaintEffectNoSchedule})
		until := "the VM runs and the Node is Ready"
		if node.Boot != nil {
			until = "the VM runs, the Node is Ready, and its agent has placed the boot taints"
		}
		change.Notices = append(change.Notices, node.Notice(reason.ShutdownTaintAdded, fmt.Sprintf(
			"Added the shutdown taint, as the VM %s is %s. It is removed when %s.", vm.ID, vm.Status, until)))
	}
	return change
}

// KubeletDecidesTaints is true for a Ready Node that has a taint of ours while the listings say
// nothing of its VM, as when the cloud's API is down. It is also true for one with boot taints
// whose VM runs: after a quick start, its status and its record may both be the last boot's.
func KubeletDecidesTaints(node *Node, listings *listing.Listings) bool {
	hasShutdown := slices.ContainsFunc(node.Taints, isShutdown)
	tainted := hasShutdown || slices.ContainsFunc(node.Taints, isOurOutOfService)
	if !tainted || !node.Ready || !node.NamesVM() {
		return false
	}
	if vm := listings.Find(node.Identity); vm != nil {
		return hasShutdown && vm.Status == inventory.Running && node.Boot != nil && node.Boot.Recorded
	}
	return !listings.ShowsGone(node.Identity)
}

func postedReadySinceOutOfService(node *Node) bool {
	return node.Ready && slices.ContainsFunc(node.Taints, func(t corev1.Taint) bool {
		return isOurOutOfService(t) && t.TimeAdded != nil && node.StatusPostedAt > t.TimeAdded.Unix()
	})
}

// isOff is, for a Node with boot taints, also true while its VM starts. A VM that is
// started again at once may be stopped for less than an interval.
func (n *Node) isOff(status inventory.Status) bool {
	switch status {
	case inventory.Stopping, inventory.Stopped, inventory.Crashed, inventory.Deleting:
		return true
	case inventory.Provisioning, inventory.Starting, inventory.Restarting:
		return n.Boot != nil
	default:
		return false
	}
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
