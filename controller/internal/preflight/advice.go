package preflight

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/yc-node/yc-node/controller/internal/cloud"
	"github.com/yc-node/yc-node/controller/internal/control"
)

func (w flow) isOfClients() bool { return w.peer == publicClients || w.peer == internalClients }

func (w flow) String() string {
	ports := fmt.Sprintf("%s %d", strings.ToUpper(string(w.protocol)), w.ports.From)
	if w.ports.To != w.ports.From {
		ports += fmt.Sprintf("-%d", w.ports.To)
	}
	switch {
	case w.peer == healthChecks:
		return "checks to " + ports
	case w.peer == publicClients:
		return "clients on the internet to " + ports
	case w.peer == internalClients:
		return "internal clients to " + ports
	case w.isEgress:
		return "traffic to the pods' " + w.podRange.String()
	}
	return "traffic from the pods' " + w.podRange.String()
}

// describeOpen names the clients that are admitted, since only the operator knows whether they are the right ones.
func (d demand) describeOpen(open []Filter) string {
	if !d.isOfClients() {
		return fmt.Sprintf("%s (%s)", d.flow, d.purpose)
	}
	var sources []string
	for _, filter := range open {
		sources = addNew(sources, filter.clients(d.flow)...)
	}
	if d.ports.To != d.ports.From {
		return fmt.Sprintf("%s, or to some of those (%s; from %s)", d.flow, d.purpose, control.Some(sources))
	}
	return fmt.Sprintf("%s (%s; from %s)", d.flow, d.purpose, control.Some(sources))
}

func (d demand) describeClosed(closed []Filter) string {
	var places []string
	for _, filter := range closed {
		var groups []string
		for _, group := range filter.groups {
			groups = append(groups, cmp.Or(group.Name, group.ID))
		}
		kind := "security groups"
		if filter.isDefault {
			kind = "the network's default security group"
		}
		place := fmt.Sprintf("%s (%s: %s)", control.Some(filter.nodes), kind, strings.Join(groups, ", "))
		if filter.admitsOwnGroups(d.flow) {
			place += " unless they have the same group"
		}
		places = append(places, place)
	}
	return fmt.Sprintf("for %s, no rule admits %s on %s", d.purpose, d.flow, control.Some(places))
}

// advice is safe to follow. Its commands never open anything to everyone, nor more than one port to clients.
func (d demand) advice(closed []Filter) string {
	if d.isOfClients() && d.ports.To != d.ports.From {
		return "Run doctor again when a Service exists. It then gives the rule for that Service's port alone."
	}
	var commands []string
	for _, filter := range closed {
		commands = addNew(commands, fmt.Sprintf("`yc vpc security-group update-rules %s --add-rule '%s'`", filter.groups[0].ID, d.rule()))
	}
	text := "Run " + control.Some(commands) + "."
	switch d.peer {
	case publicClients:
		text += " CLIENTS is their range, or 0.0.0.0/0 if the Service is for everyone. Remove the rule with the Service, since another may get its port."
	case internalClients:
		text += " CLIENTS is the private range that they are in."
	case healthChecks, pods:
	}
	if slices.ContainsFunc(closed, func(filter Filter) bool { return filter.isDefault }) {
		text += " A rule of the default group also holds for every other VM in the network that has no group."
	}
	return text
}

// rule is the one that admits the flow, as `yc` takes it.
func (w flow) rule() string {
	direction := "ingress"
	if w.isEgress {
		direction = "egress"
	}
	ports := fmt.Sprintf("from-port=%d,to-port=%d", w.ports.From, w.ports.To)
	if w.ports.To == w.ports.From {
		ports = fmt.Sprintf("port=%d", w.ports.From)
	}
	peers := "v4-cidrs=[CLIENTS]"
	switch w.peer {
	case healthChecks:
		peers = "predefined=" + cloud.HealthChecksTarget
	case pods:
		ports = "from-port=0,to-port=65535"
		peers = fmt.Sprintf("v4-cidrs=[%s]", w.podRange)
	case publicClients, internalClients:
	}
	return fmt.Sprintf("direction=%s,protocol=%s,%s,%s", direction, w.protocol, ports, peers)
}
