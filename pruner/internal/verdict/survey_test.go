package verdict

import (
	"cmp"
	"strings"
	"testing"

	"github.com/yc-node/yc-node/internal/reason"
	"github.com/yc-node/yc-node/pkg/inventory"
)

func TestWhichListingsAreBelieved(t *testing.T) {
	const fine, failed, empty, doubted = "", reason.ListingFailed, reason.ListingEmpty, reason.ListingUnbelievable
	for _, test := range []struct {
		name string
		// a and b are the IDs that the two folders list, with ! for an error. Ready
		// Nodes are written id@folder.
		a, b, ready string
		notReadyIn  string
		trustEmpty  bool
		// The doubts about Nodes that record a, b and no folder.
		want [3]reason.Reason
	}{
		{name: "all shown", a: "1", b: "2", ready: "1@a 2@b"},
		{name: "exactly half", a: "1", b: "3", ready: "1@a 2@a"},
		{name: "under half", a: "1", b: "4 5 6", ready: "1@a 2@a 3@a 4@b 5@b 6@b", want: [3]reason.Reason{doubted, fine, doubted}},
		{name: "one folder fails", a: "1 !", b: "2", ready: "1@a 2@b", want: [3]reason.Reason{failed, fine, failed}},
		{name: "one folder is empty", b: "2", ready: "2@b", want: [3]reason.Reason{empty, fine, empty}},
		{name: "and trusted", b: "2", ready: "2@b", trustEmpty: true},
		{name: "and trusted, against a witness", b: "2", ready: "1@a 2@b", trustEmpty: true, want: [3]reason.Reason{doubted, fine, doubted}},
		{name: "no witness", a: "1", b: "2", want: [3]reason.Reason{fine, fine, doubted}},
		{name: "witnesses that record no folder", a: "1 2", b: "9", ready: "1@ 2@ 3@a"},
		{name: "most of them unseen", a: "1", b: "9", ready: "1@a 2@ 3@", want: [3]reason.Reason{doubted, doubted, doubted}},
		{name: "every Node is elsewhere", a: "1", b: "9", ready: "2@c", notReadyIn: "c", want: [3]reason.Reason{doubted, doubted, doubted}},
		{name: "Nodes of other folders are no witnesses", a: "1", b: "9", ready: "1@a 2@c 3@c"},
	} {
		t.Run(test.name, func(t *testing.T) {
			listings := []Listing{{Folder: "a"}, {Folder: "b"}}
			for i, ids := range []string{test.a, test.b} {
				for id := range strings.FieldsSeq(ids) {
					if listings[i].VMs = append(listings[i].VMs, inventory.VM{ID: id}); id == "!" {
						listings[i].Err = errDown
					}
				}
			}
			nodes := []*Node{NodeOf(testNode("yandex://notready", cmp.Or(test.notReadyIn, "a"), false)), NodeOf(testNode("aws:///vm", "", true))}
			for ready := range strings.FieldsSeq(test.ready) {
				id, folder, _ := strings.Cut(ready, "@")
				nodes = append(nodes, NodeOf(testNode("yandex://"+id, folder, true)))
			}
			survey := NewSurvey(Rules{TrustEmptyFolder: test.trustEmpty}, listings, nodes)
			var got [3]reason.Reason
			for i, folder := range []string{"a", "b", ""} {
				if doubt := survey.doubtAbout(NodeOf(testNode("yandex://vm", folder, false))); doubt != nil {
					got[i] = doubt.Reason
				}
			}
			if got != test.want {
				t.Errorf("got %q, want %q", got, test.want)
			}
		})
	}
}
