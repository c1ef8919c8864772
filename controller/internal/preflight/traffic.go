package preflight

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/yc-node/yc-node/controller/internal/cloud"
	"github.com/yc-node/yc-node/controller/internal/control"
	"github.com/yc-node/yc-node/internal/doctor"
)

// The names of the checks of security groups.
const (
	HealthChecks = "health-checks"
	Clients      = "clients"
	PodTraffic   = "pod-traffic"
)

// defaultNodePorts is Kubernetes' default. The API server does not publish its own range.
var defaultNodePorts = cloud.Ports{From: 30000, To: 32767}

// Service is the traffic that a Service's balancer sends to its targets.
type Service struct {
	Name string
	// IsLocal says that only the Nodes with its pods pass its check.
	IsPublic, IsLocal bool
	CheckPort         int64
	Listeners         []cloud.Listener
}

func onePort(port int64) cloud.Ports { return cloud.Ports{From: port, To: port} }

func checksAt(ports cloud.Ports) flow {
	return flow{peer: healthChecks, protocol: cloud.TCP, ports: ports}
}

func clientsAt(ports cloud.Ports, protocol cloud.Protocol, isPublic bool) flow {
	if isPublic {
		return flow{peer: publicClients, protocol: protocol, ports: ports}
	}
	return flow{peer: internalClients, protocol: protocol, ports: ports}
}

// JudgeServices says whether the checks and the clients of each Service reach the targets.
func JudgeServices(report *doctor.Report, filters []Filter, services []Service) {
	// Most Services share kube-proxy's port, which one rule opens for all.
	var checkPorts []int64
	names := map[int64][]string{}
	for _, service := range services {
		checkPorts = addNew(checkPorts, service.CheckPort)
		names[service.CheckPort] = append(names[service.CheckPort], service.Name)
	}
	var checks, clients []demand
	for _, port := range checkPorts {
		checks = append(checks, demand{flow: checksAt(onePort(port)), purpose: control.Some(names[port]), isInUse: true})
	}
	for _, service := range services {
		for _, listener := range service.Listeners {
			protocol := cloud.TCP
			if listener.UDP {
				protocol = cloud.UDP
			}
			d := demand{flow: clientsAt(onePort(listener.TargetPort), protocol, service.IsPublic), purpose: service.Name, isInUse: true}
			if !service.IsLocal {
				d.sentAfter = new(checksAt(onePort(service.CheckPort)))
			}
			clients = append(clients, d)
		}
	}
	judge(report, HealthChecks, filters, checks)
	judge(report, Clients, filters, clients)
}

// JudgeBeforeServices says what the first Service would meet. checkPort is 0 where each is checked on its NodePort.
func JudgeBeforeServices(report *doctor.Report, filters []Filter, checkPort int64, isPublic bool) {
	const purpose = "future Services"
	checks := []demand{{flow: checksAt(defaultNodePorts), purpose: purpose}}
	if checkPort != 0 {
		checks = []demand{
			{flow: checksAt(onePort(checkPort)), purpose: purpose},
			{flow: checksAt(defaultNodePorts), purpose: purpose + " with externalTrafficPolicy: Local"},
		}
	}
	judge(report, HealthChecks, filters, checks)
	judge(report, Clients, filters, []demand{{flow: clientsAt(defaultNodePorts, cloud.TCP, isPublic), purpose: purpose}})
}

// JudgePods says whether pods on different Nodes reach each other. It fails nothing,
// since a CNI may send their traffic from the Nodes' own addresses.
func JudgePods(report *doctor.Report, filters []Filter, ranges []netip.Prefix) {
	var demands []demand
	for _, podRange := range ranges {
		if !podRange.Addr().Is4() {
			continue
		}
		for _, isEgress := range []bool{false, true} {
			w := flow{peer: pods, protocol: cloud.AnyProtocol, ports: cloud.Ports{From: 1, To: 65535}, podRange: podRange, isEgress: isEgress}
			demands = append(demands, demand{flow: w, purpose: "routes"})
		}
	}
	judge(report, PodTraffic, filters, demands)
}

// demand is a flow, and what depends on it.
type demand struct {
	flow
	purpose string
	// isInUse says that a Service depends on it now.
	isInUse bool
	// sentAfter, if not nil, is the check that a Node need only pass to get its share of the flow.
	sentAfter *flow
}

// judge adds a finding for each demand that is blocked. It passes the check only if all are known to get through.
func judge(report *doctor.Report, name string, filters []Filter, demands []demand) {
	if len(filters) == 0 {
		report.LeaveUnchecked(name, "there is no Node whose security groups could be read", "Run doctor again once a Node is served.")
		return
	}
	var passed []string
	isUnknown := make([]bool, len(filters))
	for _, d := range demands {
		var open, closed []Filter
		for i, filter := range filters {
			switch {
			case filter.admits(d.flow):
				open = append(open, filter)
			case filter.unknown != nil:
				isUnknown[i] = true
			default:
				closed = append(closed, filter)
			}
		}
		switch {
		case len(open) == len(filters):
			passed = append(passed, d.describeOpen(open))
		case d.losesTraffic(closed, len(filters)):
			report.Fail(name, d.describeClosed(closed), d.advice(closed))
		case len(closed) > 0:
			report.Warn(name, d.describeClosed(closed), d.advice(closed))
		}
	}
	for i, filter := range filters {
		if isUnknown[i] {
			report.LeaveUnchecked(name, fmt.Sprintf("on %s: %s", control.Some(filter.nodes), filter.unknown.cause), filter.unknown.fix)
		}
	}
	if len(passed) == len(demands) {
		report.Pass(name, "the security groups let these pass: "+control.Some(passed))
	}
}

// losesTraffic reports whether a Service's clients go unanswered: no target is open, or a closed one
// gets its share. Closing some Nodes to the check as well only keeps them out, and may be meant.
func (d demand) losesTraffic(closed []Filter, all int) bool {
	closed = slices.DeleteFunc(slices.Clone(closed), func(filter Filter) bool { return filter.admitsOwnGroups(d.flow) })
	getsShare := func(filter Filter) bool { return d.sentAfter != nil && filter.admits(*d.sentAfter) }
	return d.isInUse && (len(closed) == all || slices.ContainsFunc(closed, getsShare))
}
