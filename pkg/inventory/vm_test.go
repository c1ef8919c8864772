package inventory

import (
	"net/netip"
	"testing"

	computepb "github.com/yandex-cloud/go-genproto/yandex/cloud/compute/v1"
)

func TestAVMHasItsFQDNAndTheAddressesOfAllItsNICs(t *testing.T) {
	got := FromInstance(&computepb.Instance{
		Status: computepb.Instance_RUNNING,
		Fqdn:   "worker-1.ru-central1.internal",
		NetworkInterfaces: []*computepb.NetworkInterface{
			{PrimaryV4Address: &computepb.PrimaryAddress{Address: "10.0.0.1", OneToOneNat: &computepb.OneToOneNat{Address: "203.0.113.7"}}},
			// A stopped VM keeps its NAT, but not a dynamic public IP.
			{PrimaryV4Address: &computepb.PrimaryAddress{Address: "10.1.0.1", OneToOneNat: &computepb.OneToOneNat{}}},
			{PrimaryV6Address: &computepb.PrimaryAddress{Address: "2001:db8::1"}},
		},
	})
	want := VM{Status: Running, FQDN: "worker-1.ru-central1.internal", addresses: "10.0.0.1 203.0.113.7 10.1.0.1 2001:db8::1"}
	if got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
	if addresses := got.Addresses(); len(addresses) != 4 || addresses[1] != netip.MustParseAddr("203.0.113.7") {
		t.Errorf("got the addresses %v", addresses)
	}
}
