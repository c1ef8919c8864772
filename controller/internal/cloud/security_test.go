package cloud

import (
	"testing"

	vpcpb "github.com/yandex-cloud/go-genproto/yandex/cloud/vpc/v1"
)

func TestProtocolOfRule(t *testing.T) {
	for _, test := range []struct {
		name   string
		number int64
		want   Protocol
	}{
		{"TCP", 0, TCP}, {"tcp", 6, TCP}, {"", 6, TCP}, {"UDP", 0, UDP}, {"", 17, UDP},
		{"ANY", -1, AnyProtocol}, {"", -1, AnyProtocol}, {"", 0, AnyProtocol},
		{"ICMP", 0, OtherProtocol}, {"", 47, OtherProtocol},
	} {
		if got := protocolOf(&vpcpb.SecurityGroupRule{ProtocolName: test.name, ProtocolNumber: test.number}); got != test.want {
			t.Errorf("%q, %d: got %s, want %s", test.name, test.number, got, test.want)
		}
	}
}

func TestRuleForItsOwnGroup(t *testing.T) {
	read := &vpcpb.SecurityGroupRule{}
	read.SetPredefinedTarget("self_security_group")
	if rule := securityRuleOf(read, "nodes"); rule.GroupID != "nodes" || rule.IsForHealthChecks || rule.Ports != (Ports{0, 65535}) {
		t.Errorf("got %+v, want all ports for the group nodes", rule)
	}
}
