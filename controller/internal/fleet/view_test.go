package fleet

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/yc-node/yc-node/controller/internal/cloud"
	"github.com/yc-node/yc-node/pkg/inventory"
)

func TestTie(t *testing.T) {
	vms := []cloud.VM{
		{VM: inventory.VM{ID: "id1", Name: "node-1", FQDN: "host-1.ru-central1.internal", FolderID: "a"}, Labels: map[string]string{"cluster": "ours"}},
		{VM: inventory.VM{ID: "id10", Name: "node-10", FolderID: "a"}, Labels: map[string]string{"cluster": "ours"}},
		{VM: inventory.VM{ID: "id2", Name: "twin", FolderID: "a"}, Labels: map[string]string{"cluster": "ours"}},
		{VM: inventory.VM{ID: "id3", FQDN: "twin.ru-central1.internal", FolderID: "a"}},
		{VM: inventory.VM{ID: "id4", Name: "database", FolderID: "a"}, Labels: map[string]string{"cluster": "other"}},
	}
	for _, test := range []struct {
		// nodes are name=providerID, oldest first. The last one is judged.
		nodes   string
		listErr error
		// want is part of the error, and hasVM whether it may have a route.
		want  string
		hasVM bool
	}{
		{nodes: "node-1=id1", hasVM: true},
		{nodes: "id1=id1", hasVM: true},
		{nodes: "host-1=id1", hasVM: true},
		{nodes: "host-1.ru-central1.internal=id1", hasVM: true},
		{nodes: "pool-id1=id1", hasVM: true},
		{nodes: "node-1=a/zone/node-1", hasVM: true},
		{nodes: "node-1=id10", want: "its name is not", hasVM: true},
		{nodes: "poolid1=id1", want: "its name is not", hasVM: true},
		{nodes: "twin=id2", want: "also matches another VM, id3", hasVM: true},
		{nodes: "database=id4", want: "--vm-selector"},
		{nodes: "gone=id9", want: "not in any folder"},
		{nodes: "node-1=", want: "no Yandex Cloud providerID"},
		{nodes: "node-1=id1 host-1=id1", want: "the older Node node-1"},
		{nodes: "thief=id1 node-1=id1", hasVM: true},
		{nodes: "node-1=id1 thief=id1", want: "its name is not"},
		{nodes: "node-1=id1", listErr: errors.New("down"), want: "a listing has failed", hasVM: true},
	} {
		var nodes []*corev1.Node
		for i, text := range strings.Fields(test.nodes) {
			name, id, _ := strings.Cut(text, "=")
			node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, CreationTimestamp: metav1.Unix(int64(i), 0)}}
			node.Spec.ProviderID = "yandex://" + id
			nodes = append(nodes, node)
		}
		folders := []cloud.Folder{{ID: "a", VMs: vms}, {ID: "b", Err: test.listErr}}
		view := NewView(NewInventory(folders, nodes, Options{Selector: Selector{"cluster": "ours"}, TrustEmptyFolder: true}, time.Time{}), nodes)
		node := nodes[len(nodes)-1]
		_, err := view.Tie(node)
		if (err == nil) != (test.want == "") || !strings.Contains(fmt.Sprint(err), test.want) || (view.VM(node) != nil) != test.hasVM {
			t.Errorf("%s: got %v and the VM %v", test.nodes, err, view.VM(node))
		}
	}
}

func TestAViewOfNodesThatMayBeOutOfDateIsInDoubt(t *testing.T) {
	view := NewView(NewInventory([]cloud.Folder{{ID: "a"}}, nil, Options{TrustEmptyFolder: true}, time.Time{}), nil)
	if view.InDoubt() {
		t.Error("a trusted listing is in doubt")
	}
	view.NodesErr = errors.New("the watch broke")
	if !view.InDoubt() {
		t.Error("a cache that is not current is not in doubt")
	}
}
