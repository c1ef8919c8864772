// Package preempted starts preempted VMs again, so that their Nodes return with
// their disks and images.
package preempted

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/yc-node/yc-node/controller/internal/cloud"
	"github.com/yc-node/yc-node/controller/internal/cluster"
	"github.com/yc-node/yc-node/controller/internal/fleet"
	"github.com/yc-node/yc-node/pkg/inventory"
	"github.com/yc-node/yc-node/pkg/keys"
)

const (
	// maxStarts leaves most of the folder's 15 operations at once to others.
	maxStarts = 5
	// shutdownTime covers the 30 s that a preempted guest gets, in which it may stop itself.
	shutdownTime = 2 * time.Minute
)

// candidate is rule 1: the VM is preemptible, is STOPPED or coming up, and its Node is
// not protected. The caller checks the tie, so that it can say why there is none.
func candidate(node *corev1.Node, view *fleet.View) *cloud.VM {
	vm := view.VM(node)
	if vm == nil || !vm.Preemptible || fleet.IsProtected(node) || node.DeletionTimestamp != nil {
		return nil
	}
	if !slices.Contains([]inventory.Status{inventory.Stopped, inventory.Provisioning, inventory.Starting}, vm.Status) {
		return nil
	}
	return vm
}

// history is what a VM's operations say of why it is stopped.
type history struct {
	// preemption is the operation's ID, if the VM was preempted and has not run since.
	preemption   string
	failedStarts int
	// isStarting says that a start, of whoever, has not ended.
	isStarting bool
	// why is set where the VM must stay stopped.
	why string
}

// readHistory is rule 2: the newest operation about power is a preemption. Failed
// ones do not count, or one start without capacity would be the last.
func readHistory(operations []cloud.Operation) history {
	var h history
	var newest, previous cloud.Operation
	for _, operation := range operations {
		if operation.Err == nil {
			previous, newest = newest, operation
			h.failedStarts = 0
		} else if operation.Kind == cloud.Start {
			h.failedStarts++
		}
	}
	if newest.Kind == cloud.GuestStop && previous.Kind == cloud.Preemption && newest.CreatedAt.Sub(previous.CreatedAt) < shutdownTime {
		newest = previous
	}
	switch {
	case newest.Kind == cloud.Preemption:
		h.preemption = newest.ID
	case newest.Kind == cloud.Start && !newest.Done:
		h.isStarting = true
	case newest.Kind == cloud.Stop:
		h.why = "a person or a tool stopped it"
	case newest.Kind == cloud.GuestStop:
		h.why = "its guest shut it down"
	default:
		h.why = "none of its recent operations shows a preemption"
	}
	return h
}

// outOfService returns the Node's out-of-service taint, or nil.
func outOfService(node *corev1.Node) *corev1.Taint {
	i := slices.IndexFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == keys.TaintOutOfService })
	if i < 0 {
		return nil
	}
	return &node.Spec.Taints[i]
}

// podsToLeave is rule 4. The taint moves pods and disks away without asking the
// kubelet. A VM that came back before that was over would run them a second time.
func podsToLeave(pods []*corev1.Pod, taint *corev1.Taint) (leaving, staying []*corev1.Pod) {
	for _, pod := range pods {
		if cluster.IsStatic(pod) || cluster.Tolerates(pod, taint) {
			staying = append(staying, pod)
		} else {
			leaving = append(leaving, pod)
		}
	}
	return leaving, staying
}
