package metadata

import (
	"net/netip"
	"os"
	"reflect"
	"testing"
)

// testdata/reply.json has the keys and types of the reply in Yandex Cloud's
// License Manager quick start, with example values.
func TestARealReplyIsRead(t *testing.T) {
	reply, err := os.ReadFile("testdata/reply.json")
	if err != nil {
		t.Fatal(err)
	}
	want := Instance{
		ID: "epd0example0instance", Name: "compute-vm", Zone: "ru-central1-b", FolderID: "b1g0example000folder",
		Labels: map[string]string{}, Maintenance: NoMaintenance,
		NICs: []NIC{{
			MAC: "d0:0d:00:00:00:07", SubnetID: "e2l0example000subnet",
			IP: netip.MustParseAddr("10.129.0.7"), PublicIPs: []netip.Addr{netip.MustParseAddr("203.0.113.7")},
		}},
	}
	if got, err := ParseInstance(reply); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v\nwant %+v", got, err, want)
	}
}
