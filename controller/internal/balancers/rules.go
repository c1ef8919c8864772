// Package balancers gives each Service of type LoadBalancer a network load balancer.
// This file has the rules for a balancer's life, in the order of docs/load-balancers.md.
// Those for a Service's fields are in service.go, and those for targets in targets.go
// and groups.go. None of them does I/O.
package balancers

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/cloud-provider/service/helpers"
	"k8s.io/utils/ptr"

	"github.com/yc-node/yc-node/controller/internal/cloud"
	"github.com/yc-node/yc-node/controller/internal/control"
	"github.com/yc-node/yc-node/controller/internal/fleet"
	"github.com/yc-node/yc-node/internal/reason"
	"github.com/yc-node/yc-node/pkg/keys"
)

const (
	// finalizer is upstream's, so that any CCM can take a Service back.
	finalizer = helpers.LoadBalancerCleanupFinalizer
	// labelService has the Service's UID.
	labelService = "yc-node-service"
)

// Rules are the operator's settings.
type Rules struct {
	ClusterName, FolderID string
	// Class is the loadBalancerClass that is served, or "" for Services with none.
	Class string
	// Namespaces is empty, and NodeSelector nil, for all.
	Namespaces   []string
	NodeSelector labels.Selector
	// NetworkID chooses the targets' NICs. DefaultSubnetID makes balancers internal by default.
	NetworkID, DefaultSubnetID string
	CheckNodePort              bool
}

// world is all that a decision is made from.
type world struct {
	Rules
	control.Moment
	subnets *fleet.Subnets
	targets targets

	// readErr is set where there is nothing to decide from, and servicesErr where the Services may be out of date.
	readErr, servicesErr error
	services             []*corev1.Service
	balancers            []cloud.Balancer
	groups               []cloud.TargetGroup
	// beingCreated has the name of each group whose write has not ended, and whether that is a create.
	beingCreated map[string]bool
	// seenSince says when each target of any group was first read. It is zero for those of the first reading.
	seenSince map[cloud.Target]time.Time
	// taken has the NICs that the cloud has said are in groups of other folders.
	taken     map[cloud.Target]string
	histories map[types.UID]history
	incidents []control.Row

	isPaused bool
	// These say what was read past any cache in this very pass, and confirmErr why the last such reading failed.
	areServicesConfirmed, isPauseConfirmed bool
	confirmErr                             error
}

// decider collects the rows of one decision.
type decider struct {
	*world
	rows []control.Row
	// lackingTargets are the Services whose balancers wait for a group.
	lackingTargets    []*corev1.Service
	areGroupsChanging bool
	groupErr          error
}

func (r Rules) clusterLabel() string { return cloud.LabelValue(r.ClusterName) }

// owns reports whether a resource has this cluster's label.
func (r Rules) owns(cloudLabels map[string]string) bool {
	return cloudLabels[cloud.LabelCluster] == r.clusterLabel()
}

// inDoubt is true while a Node may be missing from the targets only because something could not be read.
func (w *world) inDoubt() bool { return w.InDoubt() || w.servicesErr != nil || len(w.subnets.Errs) > 0 }

// nameOf is upstream's name for a Service's balancer, which Deckhouse's CCM uses too.
func nameOf(uid types.UID) string {
	name := "a" + strings.ReplaceAll(string(uid), "-", "")
	return name[:min(len(name), 32)]
}

func wantsBalancer(service *corev1.Service) bool {
	return service.Spec.Type == corev1.ServiceTypeLoadBalancer && service.DeletionTimestamp == nil
}

func hasFinalizer(service *corev1.Service) bool { return helpers.HasLBFinalizer(service) }

// serves is rule 1. A Service that changes its type loses its class, so only its namespace is left to go by.
func (r Rules) serves(service *corev1.Service) bool {
	hasOurClass := ptr.Deref(service.Spec.LoadBalancerClass, "") == r.Class || service.Spec.Type != corev1.ServiceTypeLoadBalancer
	return hasOurClass && (len(r.Namespaces) == 0 || slices.Contains(r.Namespaces, service.Namespace))
}

// Decide gives the next write of each Service, balancer and group that needs one.
func (w *world) Decide() []control.Row {
	if w.readErr != nil {
		return append(w.unreadable(), w.incidents...)
	}
	d := &decider{world: w, rows: slices.Clone(w.incidents)}
	ours, byName := map[types.UID]*cloud.Balancer{}, map[string]*cloud.Balancer{}
	for i, b := range w.balancers {
		byName[b.Name] = &w.balancers[i]
		if w.owns(b.Labels) {
			ours[types.UID(b.Labels[labelService])] = &w.balancers[i]
		}
	}
	needsGroups := false
	for _, service := range w.services {
		balancer := ours[service.UID]
		delete(ours, service.UID)
		if !wantsBalancer(service) && !hasFinalizer(service) && balancer == nil {
			continue
		}
		needsGroups = d.decideService(service, balancer, byName[nameOf(service.UID)]) || needsGroups
	}
	for _, uid := range slices.Sorted(maps.Keys(ours)) {
		d.leave(cloud.BalancerResource(ours[uid].Name), ours[uid], "its Service is gone")
	}
	d.decideGroups(needsGroups)
	for _, service := range d.lackingTargets {
		d.waitForTargets(service)
	}
	return d.rows
}

// decideService reports whether the Service needs targets. namesake is the balancer that has its name, whoever's it is.
func (d *decider) decideService(service *corev1.Service, balancer, namesake *cloud.Balancer) (needsGroups bool) {
	if balancer == nil && !d.serves(service) {
		return false
	}
	isAdoptable := balancer == nil && namesake != nil && namesake.Labels[cloud.LabelCluster] == ""
	if !wantsBalancer(service) {
		if isAdoptable {
			d.adopt(service, namesake)
		} else {
			d.release(service, balancer)
		}
		return false
	}

	wanted, err := d.requestOf(service, d.targets.network)
	switch {
	case !d.serves(service):
		err = errors.New("it is outside --load-balancer-class or --load-balancer-namespaces")
	case balancer == nil && namesake != nil && !isAdoptable:
		err = fmt.Errorf("the balancer %s, which has its name, is labeled for the cluster %s. Check --cluster-name", namesake.Name, namesake.Labels[cloud.LabelCluster])
	}
	switch {
	case err != nil && balancer == nil && namesake == nil:
		d.warn(service, reason.ServiceRefused, "The Service gets no load balancer: %s", control.Sentence(err))
		return false
	case err != nil:
		d.warn(service, reason.ServiceRefused, "The Service's load balancer is left as it is, and still takes traffic: %s", control.Sentence(err))
		if balancer != nil {
			d.keepGroupsOnly(service, balancer)
		}
		return balancer != nil
	case !hasFinalizer(service):
		after := service.DeepCopy()
		after.Finalizers = append(after.Finalizers, finalizer)
		d.writeService(after, "add-finalizer", add, reason.ServiceUpdated, "the finalizer, so that the Service outlives its load balancer")
	case isAdoptable:
		d.adopt(service, namesake)
	case balancer == nil:
		d.create(service, wanted)
	default:
		d.update(service, balancer, wanted)
	}
	return true
}

func (d *decider) labelsFor(service *corev1.Service) map[string]string {
	return map[string]string{cloud.LabelCluster: d.clusterLabel(), labelService: string(service.UID)}
}

// adopt is rule 2.
func (d *decider) adopt(service *corev1.Service, balancer *cloud.Balancer) {
	after := *balancer
	after.Labels = cloud.WithLabels(balancer.Labels, d.labelsFor(service))
	d.writeBalancer(about(service), balancer, &after, adopt, reason.BalancerAdopted, fmt.Sprintf("the load balancer %s at %s, by adding labels", balancer.Name, balancer.Address))
}

// create is rule 3.
func (d *decider) create(service *corev1.Service, wanted request) {
	d.count(service, stateWaiting)
	after := &cloud.Balancer{
		Name: nameOf(service.UID), Labels: d.labelsFor(service), Internal: wanted.subnetID != "", SubnetID: wanted.subnetID, Address: wanted.address,
		Listeners: named(wanted.listeners, nil), Groups: d.attachments(nil, wanted.check),
	}
	if len(after.Groups) == 0 {
		d.lackingTargets = append(d.lackingTargets, service)
		return
	}
	if after.Address == "" && !d.histories[service.UID].lostAddress {
		// Someone has deleted its balancer. The address can be had again if it was reserved.
		after.Address = publishedAddress(service)
	}
	kind := "external"
	if after.Internal {
		kind = "internal"
	}
	d.writeBalancer(about(service), nil, after, control.Create, reason.BalancerCreated, fmt.Sprintf(
		"the %s load balancer %s at %s, with %s", kind, after.Name, cmp.Or(after.Address, "a new address"), describeListeners(after.Listeners)))
}

// update is rules 4 and 5.
func (d *decider) update(service *corev1.Service, balancer *cloud.Balancer, wanted request) {
	if balancer.Changing {
		d.count(service, stateWaiting)
		d.waitForCloud(about(service), balancer)
		return
	}
	d.count(service, stateReady)
	d.publish(service, balancer)
	if balancer.Stopped {
		d.warn(service, reason.BalancerFailed, "Someone has stopped the load balancer. Start it with `yc load-balancer network-load-balancer start %s`.", balancer.ID)
	}
	const steps = "To change that, which drops the present address, set the Service's type to NodePort, wait for the balancer to go, and set it back."
	isOtherSubnet := balancer.Internal && balancer.SubnetID != "" && balancer.SubnetID != wanted.subnetID
	if balancer.Internal != (wanted.subnetID != "") || isOtherSubnet {
		// A port that was meant to be internal must not open on a public address.
		d.warn(service, reason.AddressKept, "The Service asks for another type or subnet than its load balancer at %s has, so its ports stay as they are. %s", balancer.Address, steps)
		d.keepGroupsOnly(service, balancer)
		return
	}
	after := *balancer
	after.Address = cmp.Or(balancer.Address, wanted.address)
	after.SubnetID = wanted.subnetID
	after.Listeners = named(wanted.listeners, balancer.Listeners)
	after.Groups = d.attachments(balancer.Groups, wanted.check)
	if wanted.address != "" && wanted.address != after.Address {
		d.warn(service, reason.AddressKept, "The Service asks for %s, and its load balancer keeps %s. %s", wanted.address, after.Address, steps)
	}
	d.writeDifference(service, balancer, &after)
}

// keepGroupsOnly lets a balancer whose Service cannot be followed still follow the Nodes, with the check that it has.
func (d *decider) keepGroupsOnly(service *corev1.Service, balancer *cloud.Balancer) {
	if len(balancer.Groups) > 0 {
		after := *balancer
		after.Groups = d.attachments(balancer.Groups, balancer.Groups[0].Check)
		d.writeDifference(service, balancer, &after)
	}
}

func (d *decider) writeDifference(service *corev1.Service, before, after *cloud.Balancer) {
	var parts []string
	if !cloud.SameElements(before.Listeners, after.Listeners) {
		parts = append(parts, describeListeners(after.Listeners))
	}
	if !cloud.SameElements(before.Groups, after.Groups) {
		parts = append(parts, d.describeGroups(after.Groups))
	}
	if len(parts) > 0 {
		d.writeBalancer(about(service), before, after, control.Update, reason.BalancerUpdated, fmt.Sprintf("the load balancer %s in place, to have %s", before.Name, strings.Join(parts, ", and ")))
	}
}

// attachments returns our groups that have targets, and the groups of others that are attached already.
// Where none of ours has a target, those that are attached stay, so that no balancer is left without a group.
func (d *decider) attachments(present []cloud.Attachment, check cloud.Check) []cloud.Attachment {
	var filled, empty []cloud.Attachment
	others := slices.Clone(present)
	for _, group := range d.groups {
		if !d.owns(group.Labels) || d.beingCreated[group.Name] {
			continue
		}
		i := slices.IndexFunc(others, func(a cloud.Attachment) bool { return a.GroupID == group.ID })
		if i >= 0 {
			others = slices.Delete(others, i, i+1)
		}
		if len(group.Targets) > 0 {
			filled = append(filled, cloud.Attachment{GroupID: group.ID, Check: check})
		} else if i >= 0 {
			empty = append(empty, cloud.Attachment{GroupID: group.ID, Check: check})
		}
	}
	if len(filled) == 0 {
		return append(others, empty...)
	}
	return append(others, filled...)
}

// named gives each listener the name that its port has now, so that it is not replaced.
// A new one is named for its port, since Yandex refuses many of the names that a Service's port can have.
func named(wanted, present []cloud.Listener) []cloud.Listener {
	listeners := slices.Clone(wanted)
	for i := range listeners {
		listener := &listeners[i]
		same := slices.IndexFunc(present, func(p cloud.Listener) bool { return p.Port == listener.Port && p.UDP == listener.UDP })
		if same >= 0 {
			listener.Name = present[same].Name
			continue
		}
		listener.Name = fmt.Sprintf("%s-%d", strings.ToLower(protocolOf(*listener)), listener.Port)
		for slices.ContainsFunc(present, func(p cloud.Listener) bool { return p.Name == listener.Name }) {
			listener.Name += "-2"
		}
	}
	return listeners
}

func publishedAddress(service *corev1.Service) string {
	if ingress := service.Status.LoadBalancer.Ingress; len(ingress) > 0 {
		return ingress[0].IP
	}
	return ""
}

func (d *decider) publish(service *corev1.Service, balancer *cloud.Balancer) {
	if balancer.Address == "" || len(service.Status.LoadBalancer.Ingress) == 1 && publishedAddress(service) == balancer.Address {
		return
	}
	after := service.DeepCopy()
	after.Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{{IP: balancer.Address}}
	d.writeService(after, "publish", publish, reason.AddressPublished, "the Service's address, "+balancer.Address)
}

// release is rule 6, for a Service that is being deleted or has another type now.
func (d *decider) release(service *corev1.Service, balancer *cloud.Balancer) {
	switch {
	case !hasFinalizer(service):
		d.leave(about(service), balancer, "its Service no longer has the finalizer")
	case balancer == nil:
		d.releaseWithNoBalancer(service)
	case balancer.Protected:
		d.leave(about(service), balancer, "it has deletion protection")
		if len(balancer.Groups) == 0 && !balancer.Changing {
			d.removeFinalizer(service)
		}
	case d.isPaused:
		d.leave(about(service), balancer, "kube-system has the annotation "+keys.AnnotationPause)
	case d.inDoubt():
		d.leave(about(service), balancer, "a listing, a cache or a subnet cannot be read or trusted, which `yc-node-controller doctor` shows")
	default:
		d.writeBalancer(about(service), balancer, nil, control.Delete, reason.BalancerDeleted, fmt.Sprintf("the load balancer %s at %s", balancer.Name, balancer.Address))
	}
}

// releaseWithNoBalancer goes by the last listing, and not by the clock: a create must have had time to show in it.
func (d *decider) releaseWithNoBalancer(service *corev1.Service) {
	isBeingCreated := d.Attempt(cloud.BalancerResource(nameOf(service.UID))).InFlight
	isSurelyGone := d.IsPreview || !isBeingCreated && !d.ListedAt.Before(d.histories[service.UID].goneAt)
	if isSurelyGone && !d.inDoubt() {
		d.removeFinalizer(service)
		return
	}
	row := control.Waiting(about(service), "The Service keeps its finalizer until trusted listings show that it has no load balancer. `yc-node-controller doctor` checks them.")
	d.add("service", row.WarnAfter(createShowsWithinIntervals*d.Interval+d.LongestWait(), reason.BalancerFailed))
}

func (d *decider) removeFinalizer(service *corev1.Service) {
	after := service.DeepCopy()
	after.Finalizers = slices.DeleteFunc(after.Finalizers, func(name string) bool { return name == finalizer })
	after.Status.LoadBalancer.Ingress = nil
	d.writeService(after, "remove-finalizer", remove, reason.ServiceUpdated, "the finalizer, since no load balancer sends traffic to the Service")
}

// leave is rule 7. The balancer loses its groups, since its NodePorts may go to another tenant.
func (d *decider) leave(object reason.Object, balancer *cloud.Balancer, why string) {
	d.rows = append(d.rows, control.Warning(object, reason.BalancerLeft,
		"The load balancer %s at %s is not deleted, since %s. It gets no targets, and is still billed. To remove it by hand, run `yc load-balancer network-load-balancer delete %s`.",
		balancer.Name, balancer.Address, why, balancer.ID))
	if len(balancer.Groups) > 0 {
		after := *balancer
		after.Groups = nil
		d.writeBalancer(object, balancer, &after, detach, reason.BalancerUpdated, "the target groups of the load balancer "+balancer.Name)
	}
}
