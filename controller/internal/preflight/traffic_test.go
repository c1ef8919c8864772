package preflight

import (
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/yc-node/yc-node/controller/internal/cloud"
	"github.com/yc-node/yc-node/internal/doctor"
)

type rules = []cloud.SecurityRule

// allow makes an ingress rule. Peers are CIDRs, "checks", or a group's ID.
func allow(protocol cloud.Protocol, from, to int64, peers ...string) cloud.SecurityRule {
	rule := cloud.SecurityRule{Protocol: protocol, Ports: cloud.Ports{From: from, To: to}}
	for _, peer := range peers {
		switch {
		case peer == "checks":
			rule.IsForHealthChecks = true
		case strings.Contains(peer, "/"):
			rule.CIDRs = append(rule.CIDRs, netip.MustParsePrefix(peer))
		default:
			rule.GroupID = peer
		}
	}
	return rule
}

func allowAll(peers ...string) cloud.SecurityRule {
	return allow(cloud.AnyProtocol, 0, 65535, peers...)
}

func filterOf(rules ...cloud.SecurityRule) Filter {
	return Filter{nodes: []string{"worker"}, groups: []cloud.SecurityGroup{{ID: "own", Rules: rules}}}
}

func TestAdmits(t *testing.T) {
	check, allChecks := checksAt(onePort(10256)), checksAt(defaultNodePorts)
	public, internal := clientsAt(onePort(30080), cloud.TCP, true), clientsAt(onePort(30080), cloud.TCP, false)
	fromPods := flow{peer: pods, protocol: cloud.AnyProtocol, ports: cloud.Ports{From: 1, To: 65535}, podRange: netip.MustParsePrefix("10.244.0.0/16")}
	egress := allowAll("0.0.0.0/0")
	egress.IsEgress = true
	for _, test := range []struct {
		name  string
		flow  flow
		rules rules
		want  bool
	}{
		{"no rule", check, nil, false},
		{"the predefined target", check, rules{allow(cloud.TCP, 10256, 10256, "checks")}, true},
		{"everyone", check, rules{allowAll("0.0.0.0/0")}, true},
		{"ports below", check, rules{allow(cloud.TCP, 0, 10255, "checks")}, false},
		{"ports above", check, rules{allow(cloud.TCP, 10257, 65535, "checks")}, false},
		{"UDP", check, rules{allow(cloud.UDP, 0, 65535, "checks")}, false},
		{"ICMP", check, rules{allow(cloud.OtherProtocol, 0, 65535, "0.0.0.0/0")}, false},
		{"egress", check, rules{egress}, false},
		{"the first range alone", check, rules{allowAll("198.18.235.0/24")}, false},
		{"the second range alone", check, rules{allowAll("198.18.248.0/24")}, false},
		{"a rule for each range", check, rules{allowAll("198.18.235.0/24"), allowAll("198.18.248.0/24")}, true},
		{"half of a range", check, rules{allowAll("198.18.235.0/25", "198.18.248.0/24")}, false},
		{"a range in three parts", check, rules{allowAll("198.18.235.0/25", "198.18.235.128/26", "198.18.235.192/26", "198.18.248.0/24")}, true},
		{"NodePorts in two rules", allChecks, rules{allow(cloud.TCP, 31000, 32767, "checks"), allow(cloud.TCP, 30000, 30999, "checks")}, true},
		{"NodePorts with a gap", allChecks, rules{allow(cloud.TCP, 31001, 32767, "checks"), allow(cloud.TCP, 30000, 30999, "checks")}, false},
		{"all but the last NodePort", allChecks, rules{allow(cloud.TCP, 30000, 32766, "checks")}, false},

		{"public: an office", public, rules{allow(cloud.TCP, 30080, 30080, "198.51.100.7/32")}, true},
		{"public: another port", public, rules{allow(cloud.TCP, 30081, 30081, "0.0.0.0/0")}, false},
		{"public: private ranges", public, rules{allowAll("10.0.0.0/8", "172.16.0.0/16", "192.168.1.0/24", "100.64.0.0/10")}, false},
		{"public: a group", public, rules{allowAll("other")}, false},
		{"public: the checks", public, rules{allowAll("checks"), allowAll("198.18.235.0/24")}, false},
		{"internal: a private range", internal, rules{allowAll("10.1.0.0/16")}, true},
		{"internal: another group", internal, rules{allowAll("other")}, true},
		{"internal: the Nodes' own group", internal, rules{allowAll("own")}, false},
		{"internal: the checks", internal, rules{allowAll("checks"), allowAll("198.18.235.0/24")}, false},

		{"pods: their range", fromPods, rules{allowAll("10.244.0.0/16")}, true},
		{"pods: a part of it", fromPods, rules{allowAll("10.244.0.0/17")}, false},
		{"pods: the Nodes' own group", fromPods, rules{allowAll("own")}, false},
		{"pods: TCP alone", fromPods, rules{allow(cloud.TCP, 0, 65535, "10.0.0.0/8")}, false},
		{"pods: TCP and UDP", fromPods, rules{allow(cloud.TCP, 0, 65535, "10.0.0.0/8"), allow(cloud.UDP, 1, 65535, "10.0.0.0/8")}, true},
	} {
		if got := filterOf(test.rules...).admits(test.flow); got != test.want {
			t.Errorf("%s: got %t, want %t", test.name, got, test.want)
		}
	}
}

func results(report *doctor.Report, name string) (found []doctor.Result) {
	for _, check := range report.Checks {
		if check.Name == name {
			found = append(found, check.Result)
		}
	}
	return found
}

func TestResultForClients(t *testing.T) {
	open, closed, checksOnly := filterOf(allowAll("0.0.0.0/0")), filterOf(), filterOf(allowAll("checks"))
	hidden := Filter{nodes: []string{"hidden"}, unknown: &obstacle{}}
	partlyHidden := filterOf(allowAll("0.0.0.0/0"))
	partlyHidden.unknown = &obstacle{}
	public, local, internal := Service{IsPublic: true}, Service{IsPublic: true, IsLocal: true}, Service{}
	type want = []doctor.Result
	for _, test := range []struct {
		name    string
		service Service
		filters []Filter
		want    want
	}{
		{"all are open", public, []Filter{open, open}, want{doctor.OK}},
		{"all are closed", public, []Filter{closed, closed}, want{doctor.Failed}},
		{"one is closed to the check too", public, []Filter{open, closed}, want{doctor.Warning}},
		{"one passes the check, and drops its share", public, []Filter{open, checksOnly}, want{doctor.Failed}},
		{"that one may have no pod of a Local Service", local, []Filter{open, checksOnly}, want{doctor.Warning}},
		{"clients may share the Nodes' group", internal, []Filter{filterOf(allowAll("own"), allowAll("checks"))}, want{doctor.Warning}},
		{"those on the internet cannot", public, []Filter{filterOf(allowAll("own"))}, want{doctor.Failed}},
		{"one cannot be read", public, []Filter{open, hidden}, want{doctor.Unchecked}},
		{"the one that cannot be read may be open", public, []Filter{closed, hidden}, want{doctor.Warning, doctor.Unchecked}},
		{"a group that was read is enough", public, []Filter{partlyHidden}, want{doctor.OK}},
		{"there is no target", public, nil, want{doctor.Unchecked}},
	} {
		test.service.CheckPort = 10256
		test.service.Listeners = []cloud.Listener{{Port: 80, TargetPort: 30080}}
		report := &doctor.Report{}
		JudgeServices(report, test.filters, []Service{test.service})
		if got := results(report, Clients); !slices.Equal(got, test.want) {
			t.Errorf("%s: got %v, want %v", test.name, got, test.want)
		}
	}
}
