package plan

import (
	"cmp"
	"net/netip"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/yc-node/yc-node/pkg/keys"
	"github.com/yc-node/yc-node/pkg/metadata"
)

func TestAddresses(t *testing.T) {
	two := []metadata.NIC{nic("s1", "10.0.0.9", "203.0.113.9"), nic("s2", "10.1.0.1", "203.0.113.1")}
	for name, test := range map[string]struct {
		nics                       []metadata.NIC
		internal, external, nodeIP string
		noExternalIPs              bool
		hostname                   string
		// want has I, E and H for the three types, or a warning's reason.
		want string
	}{
		"in NIC order":            {want: "I10.0.0.9 I10.1.0.1 E203.0.113.9 E203.0.113.1 Hn"},
		"the kubelet's hostname":  {hostname: "Other", want: "I10.0.0.9 I10.1.0.1 E203.0.113.9 E203.0.113.1 HOther"},
		"each once":               {nics: []metadata.NIC{nic("s1", "10.0.0.1", "203.0.113.1", "203.0.113.1", "10.0.0.1"), nic("s2", "10.0.0.1")}, want: "I10.0.0.1 E203.0.113.1 Hn"},
		"an internal subnet":      {internal: "s2", want: "I10.1.0.1 E203.0.113.9 E203.0.113.1 Hn"},
		"an external range":       {internal: "10.0.0.0/8", external: "10.0.0.0/16", want: "I10.1.0.1 E10.0.0.9 E203.0.113.9 E203.0.113.1 Hn"},
		"a subnet is not told":    {nics: []metadata.NIC{nic("", "10.0.0.1")}, external: "s1", want: "MetadataUnavailable"},
		"every NIC is external":   {external: "s1 s2", want: "I10.0.0.9 E203.0.113.9 E10.1.0.1 E203.0.113.1 Hn NoInternalAddress"},
		"and one is --node-ip":    {external: "10.0.0.0/8", nodeIP: "10.1.0.1", want: "I10.1.0.1 E10.0.0.9 E203.0.113.9 E203.0.113.1 Hn NoInternalAddress"},
		"no ExternalIPs":          {external: "s2", noExternalIPs: true, want: "I10.0.0.9 Hn"},
		"no internal NIC":         {internal: "s3", want: "NoInternalAddress"},
		"--node-ip":               {nodeIP: "10.1.0.1", want: "I10.1.0.1 E203.0.113.9 E203.0.113.1 Hn"},
		"--node-ip, public":       {nodeIP: "203.0.113.1", want: "E203.0.113.1 I10.0.0.9 I10.1.0.1 Hn"},
		"--node-ip, on the host":  {nodeIP: "192.168.7.1", want: "I192.168.7.1 E203.0.113.9 E203.0.113.1 Hn"},
		"--node-ip, a pair":       {nodeIP: "fd00:0::1, 10.1.0.1", want: "Ifd00::1 I10.1.0.1 E203.0.113.9 E203.0.113.1 Hn"},
		"--node-ip, not a subnet": {nodeIP: "10.0.0.9", internal: "s2", want: "I10.0.0.9 E203.0.113.9 E203.0.113.1 Hn"},
		"--node-ip, unspecified":  {nodeIP: "0.0.0.0", want: "I10.0.0.9 I10.1.0.1 E203.0.113.9 E203.0.113.1 Hn"},
		"--node-ip, nowhere":      {nodeIP: "10.9.9.9", want: "NodeIPNotFound"},
		"--node-ip, half a pair":  {nodeIP: "10.1.0.1,fd00::2", want: "NodeIPNotFound"},
		"--node-ip, no address":   {nodeIP: "eth0", want: "NodeIPNotFound"},
	} {
		t.Run(name, func(t *testing.T) {
			in := newNode()
			in.VM.NICs = two
			if test.nics != nil {
				in.VM.NICs = test.nics
			}
			in.Settings.InternalSubnets, _ = ParseSubnets(strings.Fields(test.internal))
			in.Settings.ExternalSubnets, _ = ParseSubnets(strings.Fields(test.external))
			in.Settings.NoExternalIPs = test.noExternalIPs
			in.Node.Annotations[keys.AnnotationNodeIP] = test.nodeIP
			in.Node.Status.Addresses = []corev1.NodeAddress{{Type: corev1.NodeHostName, Address: cmp.Or(test.hostname, "n")}}
			if in.Needs().Links {
				in.Host.Links = []Link{{Addresses: []netip.Addr{netip.MustParseAddr("192.168.7.1"), netip.MustParseAddr("fd00::1")}}}
			}
			decided := Decide(*in)
			var got []string
			for _, address := range decided.Want.Status.Addresses {
				got = append(got, string(address.Type[:1])+address.Address)
			}
			if len(decided.Changes) == 0 {
				got = nil
			}
			for _, warning := range decided.Warnings {
				got = append(got, string(warning.Reason))
			}
			if strings.Join(got, " ") != test.want {
				t.Errorf("got %q, want %q", got, test.want)
			}
		})
	}
}
