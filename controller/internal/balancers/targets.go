package balancers

import (
	"cmp"
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/yc-node/yc-node/controller/internal/cloud"
	"github.com/yc-node/yc-node/controller/internal/control"
	"github.com/yc-node/yc-node/controller/internal/fleet"
	"github.com/yc-node/yc-node/internal/reason"
)

// The cluster autoscaler's taint for a Node that it is removing.
const taintToBeDeleted = "ToBeDeletedByClusterAutoscaler"

// target is a Node's NIC.
type target struct {
	cloud.Target
	zone string
	node *corev1.Node
}

// targets is which NICs should get traffic.
type targets struct {
	// network is empty where no Node has a VM.
	network string
	wanted  []target
	// excluded are the NICs of the Nodes that are left out on purpose.
	excluded []target
	skipped  []skipped
}

// skipped is a Node that should be a target, and cannot.
type skipped struct {
	node *corev1.Node
	why  error
}

// IsLabeledOut reports whether a Node has upstream's label with any value but false.
func IsLabeledOut(node *corev1.Node) bool {
	value, isExcluded := node.Labels[corev1.LabelNodeExcludeBalancers]
	if parsed, err := strconv.ParseBool(value); err == nil {
		return parsed
	}
	return isExcluded
}

// isEligible leaves Nodes out as upstream does. One that is NotReady stays, and fails its check.
func (r Rules) isEligible(node *corev1.Node) bool {
	isLeaving := node.DeletionTimestamp != nil || slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == taintToBeDeleted })
	return !IsLabeledOut(node) && !isLeaving && (r.NodeSelector == nil || r.NodeSelector.Matches(labels.Set(node.Labels)))
}

func (w *world) findTargets() targets {
	t := targets{network: cmp.Or(w.NetworkID, w.commonNetwork())}
	for _, node := range w.Nodes {
		nic, err := w.targetOf(node, t.network)
		switch isEligible := w.isEligible(node); {
		case nic != nil && isEligible:
			t.wanted = append(t.wanted, *nic)
		case nic != nil:
			t.excluded = append(t.excluded, *nic)
		case isEligible && err != nil:
			t.skipped = append(t.skipped, skipped{node, err})
		}
	}
	return t
}

// targetOf returns nil for a Node that cannot be one, with an error where a Warning would help.
func (w *world) targetOf(node *corev1.Node, network string) (*target, error) {
	vm := w.VM(node)
	if vm == nil {
		return nil, w.WhyNoVM(node)
	}
	nic, err := w.subnets.NIC(vm, network)
	if err != nil {
		return nil, err
	}
	return &target{targetAt(nic), vm.Zone, node}, nil
}

func targetAt(nic cloud.NIC) cloud.Target {
	return cloud.Target{SubnetID: nic.SubnetID, Address: nic.Address.String()}
}

func (d *decider) skip(node *corev1.Node, why error) {
	d.rows = append(d.rows, control.Warning(fleet.About(node), reason.TargetSkipped, "The Node is not a target of the load balancers, since %s", control.Sentence(why)))
}

// commonNetwork returns the network of the present targets, or else the one that most first NICs are in.
// A balancer's targets are of one network, so a stray VM in another must not decide.
func (w *world) commonNetwork() string {
	counts := map[string]int{}
	for _, node := range w.Nodes {
		if vm := w.VM(node); vm != nil && len(vm.NICs) > 0 {
			counts[w.subnets.Networks[vm.NICs[0].SubnetID]]++
		}
	}
	for _, group := range w.groups {
		if !w.owns(group.Labels) {
			continue
		}
		for _, present := range group.Targets {
			if network := w.subnets.Networks[present.SubnetID]; network != "" && counts[network] > 0 {
				return network
			}
		}
	}
	delete(counts, "")
	var common string
	for _, network := range slices.Sorted(maps.Keys(counts)) {
		if counts[network] > counts[common] {
			common = network
		}
	}
	return common
}
