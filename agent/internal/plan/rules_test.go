package plan

import (
	"slices"
	"strings"
	"testing"

	"github.com/yc-node/yc-node/pkg/keys"
	"github.com/yc-node/yc-node/pkg/metadata"
)

func TestANewNodeGetsAddressesFirstAndLosesItsTaintLast(t *testing.T) {
	want := []string{
		"addresses=InternalIP=10.0.0.1, Hostname=n",
		"providerID=yandex://vm",
		"label topology.kubernetes.io/zone=ru-central1-a",
		"label topology.kubernetes.io/region=ru-central1",
		"label failure-domain.beta.kubernetes.io/zone=ru-central1-a",
		"label failure-domain.beta.kubernetes.io/region=ru-central1",
		"annotation yc-node/folder-id=folder",
		untaint,
	}
	in := newNode()
	decided := Decide(*in)
	if got := outline(decided); !slices.Equal(got, want) || len(decided.Changes) != len(want) {
		t.Fatalf("got %v\nwant %q", decided.Changes, want)
	}
	for _, change := range decided.Changes[:len(want)-1] {
		in.Postponed = map[ChangeID]bool{change.ChangeID: true}
		if !Uninitialized(Decide(*in).Want) {
			t.Errorf("the taint leaves without %q", change)
		}
	}
	if needs := in.Needs(); needs.Links || needs.Units != nil {
		t.Errorf("a plain Node waits for the host: %+v", needs)
	}
}

func TestIdentity(t *testing.T) {
	providerID := func(id string) func(*Input) {
		return func(in *Input) { in.Node.Spec.ProviderID = id }
	}
	kubeletsBoot := func(id string) func(*Input) {
		return func(in *Input) { in.Node.Status.NodeInfo.BootID = id }
	}
	mismatch := func(id string) []step {
		return []step{then(func(in *Input) { *in = *newNode(); providerID(id)(in) }, "!ProviderIDMismatch")}
	}
	runStories(t, map[string][]step{
		"an untainted Node gets one": {then(providerID(""), "providerID=yandex://vm")},
		"an older one that names this VM": {
			then(providerID("yandex://folder/ru-central1-a/name"), "annotation yc-node/instance-id=vm"),
			then(func(in *Input) { in.VM.Name, in.VM.FolderID = "renamed", "moved" }, "annotation yc-node/folder-id=moved"),
		},
		"a new VM's kubelet has adopted it": {
			then(all(providerID("yandex://other"), labelList("a=b"), kubeletsBoot("earlier")), "!ProviderIDMismatch"),
			then(kubeletsBoot("boot-1"), "taint yc-node/wrong-vm:NoSchedule=", "!ProviderIDMismatch"),
			then(all(providerID("yandex://vm"), labelList("")), "-taint yc-node/wrong-vm:NoSchedule"),
		},
		"no other VM's ID, no taint": {
			then(all(providerID("k3s://n"), kubeletsBoot("boot-1")), "!ProviderIDMismatch"),
			then(providerID("yandex://folder/ru-central1-a/other"), "!ProviderIDMismatch"),
		},
		"another VM's":              mismatch("yandex://other"),
		"another name's":            mismatch("yandex://folder/ru-central1-a/other"),
		"another folder's":          mismatch("yandex://other/ru-central1-a/name"),
		"another provider's":        mismatch("k3s://n"),
		"a malformed one":           mismatch("yandex://folder/name"),
		"no folder keeps the old":   {then(func(in *Input) { in.VM.FolderID = "" })},
		"a wrong label is repaired": {then(func(in *Input) { in.Node.Labels[keys.LabelRegion] = "x" }, "label topology.kubernetes.io/region=ru-central1")},
	})
}

func TestAdviceOnAMismatchFitsItsCause(t *testing.T) {
	for _, test := range []struct {
		providerID, role, bootID, want string
		advisesDeletion                bool
	}{
		{"yandex://other", "worker", "boot-1", "took over the name", true},
		{"yandex://other", "worker", "elsewhere", "check --node-name", false},
		{"yandex://other", "control-plane", "boot-1", "etcd member", false},
		{"k3s://n", "worker", "boot-1", "--disable-cloud-controller", true},
		{"k3s://n", "etcd", "boot-1", "etcd member", false},
		{"aws:///i-1", "worker", "boot-1", "Another cloud provider", true},
		{"yandex://a/b", "worker", "boot-1", "malformed", true},
	} {
		in := newNode()
		in.Node.Spec.ProviderID, in.Node.Status.NodeInfo.BootID = test.providerID, test.bootID
		in.Node.Labels["node-role.kubernetes.io/"+test.role] = "true"
		got := Decide(*in).Warnings[0].Message
		if !strings.Contains(got, test.want) || strings.Contains(got, "kubectl delete") != test.advisesDeletion {
			t.Errorf("%+v: %s", test, got)
		}
	}
}

func TestMaintenance(t *testing.T) {
	announce := func(event metadata.Maintenance) func(*Input) {
		return func(in *Input) { in.VM.Maintenance = event }
	}
	const announced, ended = "condition yc-node/Maintenance=True", "condition yc-node/Maintenance=False"
	runStories(t, map[string][]step{
		"a termination": {
			then(announce(metadata.Termination), announced, "taint yc-node/maintenance:NoSchedule=terminate", "!MaintenanceAnnounced"),
			then(announce("")),
			then(announce(metadata.NoMaintenance), ended, "-taint yc-node/maintenance:NoSchedule"),
		},
		"a migration":     {then(announce(metadata.Migration), announced, "!MaintenanceAnnounced"), then(announce(metadata.NoMaintenance), ended)},
		"an unknown kind": {then(announce("OTHER"), announced, "!MaintenanceAnnounced")},
	})
}
