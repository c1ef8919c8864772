package balancers

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/yc-node/yc-node/controller/internal/cloud"
	"github.com/yc-node/yc-node/controller/internal/control"
	"github.com/yc-node/yc-node/internal/reason"
)

// The actions that cut a balancer's traffic.
const (
	actionDelete = "delete"
	actionDetach = "detach"
)

func about(service *corev1.Service) reason.Object {
	return reason.Object{APIVersion: "v1", Kind: "Service", Namespace: service.Namespace, Name: service.Name, UID: service.UID}
}

func warning(object reason.Object, why reason.Reason, message string) reason.Notice {
	return reason.Notice{Reason: why, About: object, Message: message, Subject: string(why) + object.Name}
}

func (d *decider) warn(service *corev1.Service, why reason.Reason, message string) {
	d.warnings = append(d.warnings, warning(about(service), why, message))
}

func (d *decider) writeService(before, after *corev1.Service, action string, why reason.Reason, message string) {
	d.serviceChanges = append(d.serviceChanges, change[corev1.Service]{before, after, action, reason.Notice{Reason: why, About: about(before), Message: message}})
}

func (d *decider) writeBalancer(object reason.Object, before, after *cloud.Balancer, action string, why reason.Reason, message string) {
	if before != nil && before.Changing {
		return
	}
	d.balancerChanges = append(d.balancerChanges, change[cloud.Balancer]{before, after, action, reason.Notice{Reason: why, About: object, Message: message}})
}

func protocolOf(listener cloud.Listener) string {
	if listener.UDP {
		return "UDP"
	}
	return "TCP"
}

func describeListeners(listeners []cloud.Listener) string {
	var parts []string
	for _, listener := range listeners {
		parts = append(parts, fmt.Sprintf("%s %d to %d", protocolOf(listener), listener.Port, listener.TargetPort))
	}
	return "the ports " + strings.Join(parts, ", ")
}

// describeGroups gives the check of the last attachment, since ours come after those of others.
func (d *decider) describeGroups(attachments []cloud.Attachment) string {
	var names []string
	var check cloud.Check
	for _, attachment := range attachments {
		name := attachment.GroupID
		if i := slices.IndexFunc(d.groups, func(group cloud.TargetGroup) bool { return group.ID == attachment.GroupID }); i >= 0 {
			name = d.groups[i].Name
		}
		names = append(names, name)
		check = attachment.Check
	}
	slices.Sort(names)
	return fmt.Sprintf("the target groups %s, checked on port %d%s every %s (timeout %s, thresholds %d and %d)",
		control.Some(names), check.Port, check.Path, check.Interval, check.Timeout, check.HealthyThreshold, check.UnhealthyThreshold)
}
