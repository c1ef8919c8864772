package listing

import (
	"cmp"
	"errors"
	"strings"
	"testing"

	"github.com/yc-node/yc-node/internal/reason"
	"github.com/yc-node/yc-node/pkg/inventory"
)

func TestWhichListingsAreTrusted(t *testing.T) {
	const fine, failed, empty, untrusted = "", reason.ListingFailed, reason.ListingEmpty, reason.ListingUnbelievable
	for _, test := range []struct {
		name string
		// a and b are the IDs that the two folders list, with ! for an error. Ready
		// Nodes are written id@folder.
		a, b, ready string
		notReadyIn  string
		trustEmpty  bool
		// The problems for Nodes that record a, b and no folder.
		want [3]reason.Reason
	}{
		{name: "all shown", a: "1", b: "2", ready: "1@a 2@b"},
		{name: "exactly half", a: "1", b: "3", ready: "1@a 2@a"},
		{name: "under half", a: "1", b: "4 5 6", ready: "1@a 2@a 3@a 4@b 5@b 6@b", want: [3]reason.Reason{untrusted, fine, untrusted}},
		{name: "one folder fails", a: "1 !", b: "2", ready: "1@a 2@b", want: [3]reason.Reason{failed, fine, failed}},
		{name: "one folder is empty", b: "2", ready: "2@b", want: [3]reason.Reason{empty, fine, empty}},
		{name: "and trusted", b: "2", ready: "2@b", trustEmpty: true},
		{name: "and trusted, against a witness", b: "2", ready: "1@a 2@b", trustEmpty: true, want: [3]reason.Reason{untrusted, fine, untrusted}},
		{name: "no witness", a: "1", b: "2", want: [3]reason.Reason{fine, fine, untrusted}},
		{name: "witnesses that record no folder", a: "1 2", b: "9", ready: "1@ 2@ 3@a"},
		{name: "most of them unseen", a: "1", b: "9", ready: "1@a 2@ 3@", want: [3]reason.Reason{untrusted, untrusted, untrusted}},
		{name: "every Node is elsewhere", a: "1", b: "9", ready: "2@c", notReadyIn: "c", want: [3]reason.Reason{untrusted, untrusted, untrusted}},
		{name: "Nodes of other folders are no witnesses", a: "1", b: "9", ready: "1@a 2@c 3@c"},
	} {
		t.Run(test.name, func(t *testing.T) {
			folders := []Folder{{ID: "a"}, {ID: "b"}}
			for i, ids := range []string{test.a, test.b} {
				for id := range strings.FieldsSeq(ids) {
					folders[i].VMs = append(folders[i].VMs, inventory.VM{ID: id})
					if id == "!" {
						folders[i].Err = errors.New("down")
					}
				}
			}
			nodes := []Node{{Identity: Identity{InstanceID: "notready", Folder: cmp.Or(test.notReadyIn, "a")}}, {Ready: true}}
			for ready := range strings.FieldsSeq(test.ready) {
				id, folder, _ := strings.Cut(ready, "@")
				nodes = append(nodes, Node{Identity{InstanceID: id, Folder: folder}, true})
			}
			listings := New(folders, nodes, test.trustEmpty)
			var got [3]reason.Reason
			for i, folder := range []string{"a", "b", ""} {
				if problem := listings.Problem(folder); problem != nil {
					got[i] = problem.Reason
				}
			}
			if got != test.want {
				t.Errorf("got %q, want %q", got, test.want)
			}
		})
	}
}

func TestWhichVMsANameFits(t *testing.T) {
	listings := New([]Folder{{ID: "a", VMs: []inventory.VM{
		{ID: "id1", Name: "node-1", FQDN: "host-1.ru-central1.internal"},
		{ID: "id2", Name: "node-10", FQDN: "id2.auto.internal"},
		{ID: "id3", Name: "host-1"},
	}}}, nil, false)
	for name, want := range map[string]string{
		"node-1": "id1", "node-10": "id2", "id2": "id2", "host-1.ru-central1.internal": "id1", "pool-id2": "id2",
		"host-1": "id1 id3", "node": "", "node-100": "", "poolid2": "", "": "",
	} {
		var got []string
		for _, vm := range listings.FitName(name) {
			got = append(got, vm.ID)
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%q fits %v, want %q", name, got, want)
		}
	}
}
