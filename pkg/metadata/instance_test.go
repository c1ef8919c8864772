package metadata

import (
	"fmt"
	"net/netip"
	"reflect"
	"strings"
	"testing"
)

const sample = `{
  "id": "fhm0example", "name": "worker-1", "zone": "projects/b1g0other/zones/ru-central1-a",
  "maintenanceEvent": "NONE", "disks": [{"index": 0}],
  "attributes": {"user-data": "SECRET", "k8s-node-labels": "a=b", "k8s-node-taints": "c:NoSchedule"},
  "networkInterfaces": [{"ip": "10.0.0.7", "mac": "D0:0D:00:00:00:07", "network": "e9b0subnet",
    "accessConfigs": [{"externalIp": "203.0.113.7"}]}],
  "vendor": {"folderId": "b1g0folder", "labels": {"team": "search"}}
}`

func TestParseInstance(t *testing.T) {
	want := Instance{
		ID: "fhm0example", Name: "worker-1", Zone: "ru-central1-a", FolderID: "b1g0folder", Maintenance: NoMaintenance,
		Labels: map[string]string{"team": "search"}, NodeLabels: "a=b", NodeTaints: "c:NoSchedule",
		NICs: []NIC{{
			MAC: "d0:0d:00:00:00:07", SubnetID: "e9b0subnet",
			IP: netip.MustParseAddr("10.0.0.7"), PublicIPs: []netip.Addr{netip.MustParseAddr("203.0.113.7")},
		}},
	}
	if got, err := ParseInstance([]byte(sample)); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v\nwant %+v", got, err, want)
	}
}

func TestRegion(t *testing.T) {
	for zone, want := range map[string]string{"ru-central1-a": "ru-central1", "kz1-a": "kz1", "local": "local"} {
		if got := (Instance{Zone: zone}).Region(); got != want {
			t.Errorf("the region of %s is %q, want %q", zone, got, want)
		}
	}
}

func TestParseInstanceTakesEveryFormOfNICs(t *testing.T) {
	for nics, want := range map[string]string{
		`[{"ip": "10.0.0.1"}]`:                                           "10.0.0.1[]",
		`[{"ip": "10.0.0.1", "accessConfigs": []}]`:                      "10.0.0.1[]",
		`[{"ip": "10.0.0.1", "accessConfigs": [{"externalIp": ""}]}]`:    "10.0.0.1[]",
		`[{"ip": "10.0.0.2"}, null, {"ip": "10.0.0.1"}]`:                 "10.0.0.2[]10.0.0.1[]",
		`{"10": {"ip": "10.0.0.1"}, "2": {"ip": "10.0.0.2"}, "3": null}`: "10.0.0.2[]10.0.0.1[]",
	} {
		instance, err := ParseInstance([]byte(`{"id": "a", "zone": "kz1-a", "networkInterfaces": ` + nics + `}`))
		var got strings.Builder
		for _, nic := range instance.NICs {
			fmt.Fprintf(&got, "%s%s", nic.IP, nic.PublicIPs)
		}
		if err != nil || got.String() != want {
			t.Errorf("%s gives %s, %v; want %s", nics, &got, err, want)
		}
	}
}

func TestParseInstanceRefusesWhatIsNotWhole(t *testing.T) {
	edit := func(old, with string) string { return strings.Replace(sample, old, with, 1) }
	for reply, cause := range map[string]string{
		"":                                         "not JSON",
		"<html>SECRET":                             "not JSON",
		sample[:200]:                               "cut short",
		"[]":                                       "another shape",
		"null":                                     "instance ID",
		edit(`"fhm0example"`, `7`):                 `"id"`,
		edit(`"fhm0example"`, `"a/b/c"`):           "instance ID",
		edit(`"zone"`, `"other"`):                  "zone",
		edit(`zones/ru-central1-a`, `zones/`):      "zone",
		edit(`"b1g0folder"`, `"a b"`):              "folder",
		edit(`"networkInterfaces"`, `"other"`):     "no address",
		edit(`"10.0.0.7"`, `""`):                   "no valid address",
		edit(`"10.0.0.7"`, `"0.0.0.0"`):            "no valid address",
		edit(`"203.0.113.7"`, `"203.0"`):           "public address",
		edit(`7"}]}]`, `7"}]}, {"mac": "d0:0d"}]`): "interface 1 has no valid address",
	} {
		if _, err := ParseInstance([]byte(reply)); err == nil || !strings.Contains(err.Error(), cause) || strings.Contains(err.Error(), "SECRET") {
			t.Errorf("got %v, want an error with %q and no secret, for %s", err, cause, reply)
		}
	}
}

func FuzzParseInstance(f *testing.F) {
	f.Add([]byte(sample))
	f.Add([]byte(`{"id":"a","zone":"b-c","networkInterfaces":{"1":{"ip":"::ffff:10.0.0.1"}}}`))
	f.Add([]byte(`{"id":"a","zone":"a_-b","networkInterfaces":[{"ip":"10.0.0.1"}]}`))
	f.Fuzz(func(t *testing.T, reply []byte) {
		instance, err := ParseInstance(reply)
		if err != nil {
			return
		}
		if instance.ID == "" || !isLabelValue(instance.Zone) || !isLabelValue(instance.Region()) || len(instance.NICs) == 0 {
			t.Fatalf("accepted %+v", instance)
		}
		for _, nic := range instance.NICs {
			if !nic.IP.IsValid() || nic.IP.IsUnspecified() {
				t.Fatalf("accepted the address %s", nic.IP)
			}
		}
	})
}
