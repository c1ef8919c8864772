package balancers

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/yc-node/yc-node/controller/internal/cloud"
	"github.com/yc-node/yc-node/controller/internal/control"
	"github.com/yc-node/yc-node/internal/reason"
)

// This file has the changes to a balancer that exists: rules 4 and 5.

func (d *decider) update(service *corev1.Service, balancer *cloud.Balancer, wanted request) {
	if balancer.Changing {
		d.waitForCloud(about(service), balancer)
		return
	}
	isOtherSubnet := balancer.Internal && balancer.SubnetID != "" && balancer.SubnetID != wanted.subnetID
	isOtherType := balancer.Internal != (wanted.subnetID != "")
	if !isOtherType || !staysClosed(service, balancer) {
		d.publish(service, balancer)
	}
	if balancer.Stopped {
		d.warn(service, reason.BalancerFailed, "Someone has stopped the load balancer. Start it with `yc load-balancer network-load-balancer start %s`.", balancer.ID)
	}
	const steps = "To change that, which drops the present address, set the Service's type to NodePort, wait for the Event BalancerDeleted, and set the type back."
	if isOtherType || isOtherSubnet {
		// A port that was meant to be internal must not open on a public address.
		d.warn(service, reason.AddressKept, "The Service asks for another type or subnet, and its %s load balancer at %s %s. %s", kindOf(balancer), balancer.Address, describeHeld(service, balancer), steps)
		d.hold(service, balancer)
		return
	}
	after := *balancer
	after.Labels = d.labelsFor(service, balancer.Labels)
	after.Address = cmp.Or(balancer.Address, d.addressFor(service, wanted))
	after.SubnetID = wanted.subnetID
	after.Listeners = named(wanted.listeners, balancer.Listeners)
	after.Groups = d.attachments(balancer.Groups, wanted.check)
	if wanted.address != "" && wanted.address != after.Address {
		d.warn(service, reason.AddressKept, "The Service asks for %s, and its load balancer keeps %s. %s", wanted.address, after.Address, steps)
	}
	// A port or a check that the cloud refuses must not hold up what cannot wait.
	if d.histories[service.UID].isUpdateRefused && d.writeLeastChange(service, balancer) {
		return
	}
	d.writeDifference(service, balancer, &after)
}

// addressFor returns the address to ask for where a Service has no listener. Someone may have
// deleted its balancer, and the address can be had again if it was reserved.
func (d *decider) addressFor(service *corev1.Service, wanted request) string {
	last, err := netip.ParseAddr(publishedAddress(service))
	fitsType := err == nil && last.IsPrivate() == (wanted.subnetID != "")
	if wanted.address != "" || !fitsType || last.String() == d.histories[service.UID].lostAddress {
		return wanted.address
	}
	return last.String()
}

func kindOf(balancer *cloud.Balancer) string {
	if balancer.Internal {
		return "internal"
	}
	return "public"
}

// staysClosed is true for a public balancer that carries nothing worth keeping: it has no groups, or nobody was told its address.
func staysClosed(service *corev1.Service, balancer *cloud.Balancer) bool {
	return !balancer.Internal && (len(balancer.Groups) == 0 || publishedAddress(service) == "")
}

func describeHeld(service *corev1.Service, balancer *cloud.Balancer) string {
	if staysClosed(service, balancer) {
		return "gets no targets"
	}
	return "gets no new port, and still takes traffic on those that it has"
}

// hold is for a Service that is refused, or asks for another type, and so may want to be private.
func (d *decider) hold(service *corev1.Service, balancer *cloud.Balancer) {
	switch {
	case !staysClosed(service, balancer):
		d.writeLeastChange(service, balancer)
	case len(balancer.Groups) > 0:
		d.detach(about(service), balancer, ", which is public, and not what its Service asks for")
	}
}

// closeOldNodePorts is rule 5 while the groups cannot be listed. It does not depend on them.
func (w *world) closeOldNodePorts() []control.Row {
	if !w.lacksOnlyGroups {
		return nil
	}
	d := &decider{world: w}
	for i := range w.balancers {
		balancer := &w.balancers[i]
		if w.owner.Read(balancer.Labels) != cloud.Ours || len(balancer.Groups) == 0 {
			continue
		}
		service, after := w.serviceOf(balancer), *balancer
		after.Listeners = nil
		if service != nil && wantsBalancer(service) {
			after.Listeners = stillItsOwn(balancer.Listeners, service)
		}
		if len(after.Listeners) == 0 {
			d.detach(cloud.BalancerResource(balancer.Name), balancer, ", since none of its NodePorts is still its Service's")
		} else {
			d.writeDifference(service, balancer, &after)
		}
	}
	return d.rows
}

// writeLeastChange is for a balancer that cannot have what its Service asks for. It opens no port, but
// still follows the Nodes and the Service's NodePorts. It reports whether there is anything to write.
func (d *decider) writeLeastChange(service *corev1.Service, balancer *cloud.Balancer) bool {
	after := *balancer
	after.Labels = d.labelsFor(service, balancer.Labels)
	after.Listeners = stillItsOwn(balancer.Listeners, service)
	if len(after.Listeners) == 0 {
		// The last listener holds the address, so it stays, and leads nowhere.
		if len(balancer.Groups) > 0 {
			d.detach(about(service), balancer, ", since none of its NodePorts is still its Service's")
		}
		return len(balancer.Groups) > 0
	}
	if len(balancer.Groups) == 0 || slices.ContainsFunc(balancer.Groups, d.isOurAttachment) {
		after.Groups = d.attachments(balancer.Groups, d.presentCheck(service, balancer))
	}
	return d.writeDifference(service, balancer, &after)
}

// stillItsOwn points each listener at its port's present NodePort, and drops those whose NodePorts the Service has given up.
func stillItsOwn(present []cloud.Listener, service *corev1.Service) []cloud.Listener {
	var kept []cloud.Listener
	for _, listener := range present {
		isOwn := false
		for _, port := range service.Spec.Ports {
			if string(port.Protocol) != protocolOf(listener) || port.NodePort == 0 {
				continue
			}
			if int64(port.Port) == listener.Port {
				listener.TargetPort = int64(port.NodePort)
			}
			isOwn = isOwn || int64(port.NodePort) == listener.TargetPort
		}
		if isOwn {
			kept = append(kept, listener)
		}
	}
	return kept
}

// presentCheck has the timing that the balancer has for our groups, and the port that the Service has now.
func (d *decider) presentCheck(service *corev1.Service, balancer *cloud.Balancer) cloud.Check {
	check := defaultCheck()
	if i := slices.IndexFunc(balancer.Groups, d.isOurAttachment); i >= 0 {
		check = balancer.Groups[i].Check
	}
	if aimed, err := d.aim(check, service); err == nil {
		return aimed
	}
	return check
}

func (d *decider) writeDifference(service *corev1.Service, before, after *cloud.Balancer) (differs bool) {
	var parts []string
	if !maps.Equal(before.Labels, after.Labels) {
		parts = append(parts, "this cluster's labels")
	}
	if !cloud.SameElements(before.Listeners, after.Listeners) {
		parts = append(parts, describeListeners(after.Listeners))
	}
	if !cloud.SameElements(before.Groups, after.Groups) {
		parts = append(parts, d.describeGroups(after.Groups))
	}
	if len(parts) > 0 {
		d.writeBalancer(about(service), before, after, control.Update, reason.BalancerUpdated, fmt.Sprintf("the load balancer %s in place, to have %s", before.Name, strings.Join(parts, ", and ")))
	}
	return len(parts) > 0
}

// attachments returns our groups that have targets, and the groups of others that are attached already.
// Where none of ours has a target, those that are attached stay, so that no balancer is left without a group.
func (d *decider) attachments(present []cloud.Attachment, check cloud.Check) []cloud.Attachment {
	var filled, empty []cloud.Attachment
	others := slices.Clone(present)
	for _, group := range d.groups {
		if !d.ourGroups[group.Name] || d.beingCreated[group.Name] {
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
