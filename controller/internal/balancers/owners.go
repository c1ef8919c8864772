package balancers

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/yc-node/yc-node/controller/internal/cloud"
	"github.com/yc-node/yc-node/controller/internal/control"
	"github.com/yc-node/yc-node/internal/reason"
)

// This file is rule 2: which balancers and groups are this cluster's.

// findOurGroups returns their names.
func (w *world) findOurGroups() map[string]bool {
	ours := map[string]bool{}
	for i := range w.groups {
		group := &w.groups[i]
		switch w.owner.Read(group.Labels) {
		case cloud.Ours, cloud.TakenOver:
			ours[group.Name] = true
		case cloud.NameOnly:
			ours[group.Name] = w.servesUs(group)
		default:
		}
	}
	return ours
}

// servesUs judges a group that has no cluster's UID: by the balancers that use it, and then by its targets.
func (w *world) servesUs(group *cloud.TargetGroup) bool {
	if slices.ContainsFunc(w.balancers, func(b cloud.Balancer) bool { return sendsTo(&b, group.ID) && w.serviceOf(&b) != nil }) {
		return true
	}
	ours, others := 0, 0
	for _, present := range group.Targets {
		switch vm := w.vmAt(present); {
		case vm == nil:
		case w.NodeOf(vm) != nil:
			ours++
		default:
			others++
		}
	}
	isUnused := ours+others == 0 && !w.isAttached(group.ID)
	return !w.inDoubt() && (ours > others || isUnused)
}

// serviceOf returns the Service that a balancer is labeled for, or nil.
func (w *world) serviceOf(balancer *cloud.Balancer) *corev1.Service {
	for _, service := range w.services {
		if string(service.UID) == balancer.Labels[labelService] {
			return service
		}
	}
	return nil
}

func (w *world) ownsBalancer(balancer *cloud.Balancer) bool {
	switch w.owner.Read(balancer.Labels) {
	case cloud.Ours, cloud.TakenOver:
		return true
	case cloud.NameOnly:
		// One with no groups and no Service is only reported, whoever's it is.
		return len(balancer.Groups) == 0 || w.serviceOf(balancer) != nil || slices.ContainsFunc(balancer.Groups, w.isOurAttachment)
	default:
		return false
	}
}

func (w *world) isOurAttachment(attachment cloud.Attachment) bool {
	group := w.group(attachment.GroupID)
	return group != nil && w.ourGroups[group.Name]
}

func (w *world) group(id string) *cloud.TargetGroup {
	if i := slices.IndexFunc(w.groups, func(group cloud.TargetGroup) bool { return group.ID == id }); i >= 0 {
		return &w.groups[i]
	}
	return nil
}

func sendsTo(balancer *cloud.Balancer, groupID string) bool {
	return slices.ContainsFunc(balancer.Groups, func(a cloud.Attachment) bool { return a.GroupID == groupID })
}

func (w *world) isAttached(groupID string) bool {
	return slices.ContainsFunc(w.balancers, func(b cloud.Balancer) bool { return sendsTo(&b, groupID) })
}

// deckhouseCluster returns the name of the cluster for which Deckhouse's CCM would have made a group, or "".
func (w *world) deckhouseCluster(group *cloud.TargetGroup) string {
	name, hasNetwork := strings.CutSuffix(group.Name, w.targets.network)
	if w.owner.Read(group.Labels) != cloud.Unmarked || w.targets.network == "" || !hasNetwork {
		return ""
	}
	return name
}

// isDeckhouses goes by the whole name, since one cluster's name may contain another's.
func (w *world) isDeckhouses(group *cloud.TargetGroup) bool {
	return w.deckhouseCluster(group) == w.ClusterName
}

// whyNotOurs says why the balancer that has a Service's name cannot be adopted, or returns nil.
func (w *world) whyNotOurs(namesake *cloud.Balancer) error {
	if w.owner.Read(namesake.Labels) != cloud.Unmarked {
		return fmt.Errorf("the balancer %s, which has its name, %s", namesake.Name, control.DescribeOwner(w.owner, namesake.Labels))
	}
	hasOurGroup := slices.ContainsFunc(w.groups, func(group cloud.TargetGroup) bool { return w.ourGroups[group.Name] || w.isDeckhouses(&group) })
	for _, attachment := range namesake.Groups {
		// Adopting it would label it for a name that is about to be corrected.
		if group := w.group(attachment.GroupID); !hasOurGroup && group != nil && w.deckhouseCluster(group) != "" {
			return fmt.Errorf("the balancer %s uses the target group %s, %s", namesake.Name, group.Name, w.suggestName(group))
		}
	}
	return nil
}

func (w *world) suggestName(group *cloud.TargetGroup) string {
	return fmt.Sprintf("whose name suggests the cluster name %[1]s, not %[2]s. If this cluster was %[1]s to Deckhouse's CCM, correct --cluster-name (the chart's controller.clusterName)",
		w.deckhouseCluster(group), w.ClusterName)
}

// whyTaken is for a NIC in someone else's group. That group may carry all live traffic, so it never just says to leave it.
func (w *world) whyTaken(address, groupName string) error {
	advice := "which is not this cluster's, and a NIC can be in only one. Leave it there while that group's balancers need it, and label the Node " + corev1.LabelNodeExcludeBalancers
	switch i := slices.IndexFunc(w.groups, func(group cloud.TargetGroup) bool { return group.Name == groupName }); {
	case i < 0:
		advice = "which is in another folder. If this cluster's balancers are there, correct --load-balancer-folder-id. If it is not this cluster's, label the Node " + corev1.LabelNodeExcludeBalancers
	case w.owner.Read(w.groups[i].Labels) != cloud.Unmarked:
		advice = "which " + control.DescribeOwner(w.owner, w.groups[i].Labels)
	case w.deckhouseCluster(&w.groups[i]) != "":
		advice = w.suggestName(&w.groups[i])
	}
	return fmt.Errorf("its address %s is in the target group %s, %s", address, groupName, advice)
}

// reportSharedName gives one Warning for each other cluster that has our name.
func (d *decider) reportSharedName() {
	isReported := map[string]bool{}
	report := func(row control.Row, labels map[string]string) {
		marking := d.owner.Read(labels)
		isTheirs := marking == cloud.SameName || marking == cloud.NameOnly && !d.inDoubt()
		if isTheirs && !isReported[cloud.UIDOf(labels)] {
			isReported[cloud.UIDOf(labels)] = true
			d.rows = append(d.rows, row)
		}
	}
	for _, group := range d.groups {
		if !d.ourGroups[group.Name] {
			report(control.SharedNameRow(cloud.GroupResource(group.Name), "the target group "+group.Name, group.Labels), group.Labels)
		}
	}
	for i, balancer := range d.balancers {
		if !d.ownsBalancer(&d.balancers[i]) {
			report(control.SharedNameRow(cloud.BalancerResource(balancer.Name), "the load balancer "+balancer.Name, balancer.Labels), balancer.Labels)
		}
	}
}

// deckhouseName is the form of the names that nameOf gives.
var deckhouseName = regexp.MustCompile(`^a[0-9a-f]{31}$`)

// reportLeftovers tells of Deckhouse's balancers that have no Service to be adopted for, and still send to our Nodes.
func (d *decider) reportLeftovers() {
	for _, balancer := range d.balancers {
		if d.owner.Read(balancer.Labels) != cloud.Unmarked || !deckhouseName.MatchString(balancer.Name) || !slices.ContainsFunc(balancer.Groups, d.isOurAttachment) {
			continue
		}
		hasService := slices.ContainsFunc(d.services, func(service *corev1.Service) bool {
			return nameOf(service.UID) == balancer.Name && (wantsBalancer(service) || hasFinalizer(service))
		})
		if !hasService && d.servicesErr == nil {
			d.rows = append(d.rows, control.Warning(cloud.BalancerResource(balancer.Name), reason.BalancerLeft,
				"The load balancer %s at %s has no Service, and still sends to this cluster's Nodes, whose NodePorts other Services may get. It has no label of ours, so it is left alone. %s",
				balancer.Name, balancer.Address, howToDelete(&balancer)))
		}
	}
}

// vmAt returns the listed VM that has a NIC, or nil.
func (w *world) vmAt(t cloud.Target) *cloud.VM {
	for _, vm := range w.ByAddress(t.Address) {
		if slices.ContainsFunc(vm.NICs, func(nic cloud.NIC) bool { return targetAt(nic) == t }) {
			return vm
		}
	}
	return nil
}
