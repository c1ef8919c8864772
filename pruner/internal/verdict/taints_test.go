package verdict

import (
	"maps"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/yc-node/yc-node/internal/listing"
	"github.com/yc-node/yc-node/pkg/inventory"
	"github.com/yc-node/yc-node/pkg/keys"
)

// untrustedListings shows a VM in a listing that is not trusted, which taints and labels do not mind.
func untrustedListings(vm inventory.VM) *listing.Listings {
	return listing.New([]listing.Folder{{ID: "a", VMs: []inventory.VM{vm}, Err: errDown}}, nil, false)
}

func TestTaints(t *testing.T) {
	taints := map[string]corev1.Taint{
		"other":    {Key: "other", Effect: corev1.TaintEffectNoSchedule},
		"shutdown": {Key: keys.TaintShutdown, Effect: corev1.TaintEffectNoSchedule},
		"ours":     {Key: keys.TaintOutOfService, Value: keys.OutOfServiceValue, Effect: corev1.TaintEffectNoExecute},
		"theirs":   {Key: keys.TaintOutOfService, Value: "nodeshutdown", Effect: corev1.TaintEffectNoExecute},
	}
	for _, test := range []struct {
		status    inventory.Status
		ready     bool
		has, want string
	}{
		{"STOPPING", true, "other", "other shutdown"},
		{"STOPPED", false, "", "shutdown"},
		{"CRASHED", false, "", "shutdown"},
		{"DELETING", false, "", "shutdown"},
		{"STOPPED", false, "shutdown ours", "shutdown ours"},
		{"RESTARTING", false, "", ""},
		{"STARTING", true, "shutdown ours", "shutdown ours"},
		{"RUNNING", false, "shutdown ours", "shutdown"},
		{"RUNNING", true, "shutdown other theirs", "other theirs"},
	} {
		node := testNode("yandex://vm", "a", test.ready)
		for name := range strings.FieldsSeq(test.has) {
			node.Spec.Taints = append(node.Spec.Taints, taints[name])
		}
		change := Taints(NodeOf(node), untrustedListings(inventory.VM{ID: "vm", Status: test.status}), true)
		got, changes := change.Taints, change.Notices
		want := strings.Fields(test.want)
		same := len(got) == len(want) && (len(changes) == 0) == (test.has == test.want)
		for i := 0; same && i < len(want); i++ {
			same = got[i] == taints[want[i]]
		}
		if !same {
			t.Errorf("%+v: got %v, with the changes %v", test, got, changes)
		}
	}
}

func TestAKubeletThatIsBackLiftsOutOfServiceWithoutAListing(t *testing.T) {
	for reported, stays := range map[time.Duration]bool{-time.Minute: true, time.Minute: false} {
		node := testNode("yandex://vm", "b", true)
		node.Spec.Taints = WithOutOfService(NodeOf(node), start)
		node.Status.Conditions[0].LastHeartbeatTime.Time = start.Add(reported)
		if got := Taints(NodeOf(node), untrustedListings(inventory.VM{ID: "other"}), false).Taints; (len(got) == 1) != stays {
			t.Errorf("Ready was posted %s after the taint: got %v", reported, got)
		}
	}
}

func TestWhenAKubeletLiftsTheShutdownTaint(t *testing.T) {
	other := inventory.VM{ID: "other"}
	for name, test := range map[string]struct {
		listings                 *listing.Listings
		ready, heardFrom, lifted bool
	}{
		"the cloud is down":          {untrustedListings(other), true, true, true},
		"its folder is not listed":   {listing.New([]listing.Folder{{ID: "b", VMs: []inventory.VM{other}}}, nil, false), true, true, true},
		"not heard from":             {untrustedListings(other), true, false, false},
		"not Ready":                  {untrustedListings(other), false, true, false},
		"a listing says it is off":   {untrustedListings(inventory.VM{ID: "vm", Status: inventory.Stopped}), true, true, false},
		"a listing says it has gone": {listing.New([]listing.Folder{{ID: "a", VMs: []inventory.VM{other}}}, nil, false), true, true, false},
	} {
		node := testNode("yandex://vm", "a", test.ready)
		node.Spec.Taints = []corev1.Taint{{Key: keys.TaintShutdown, Effect: corev1.TaintEffectNoSchedule}}
		if got := Taints(NodeOf(node), test.listings, test.heardFrom).Taints; (len(got) == 0) != test.lifted {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestLabels(t *testing.T) {
	node := testNode("yandex://vm", "a", true)
	for _, test := range []struct {
		vm   inventory.VM
		want map[string]string
	}{
		{inventory.VM{ID: "other", Platform: "standard-v3"}, nil},
		{inventory.VM{ID: "vm", Platform: "not a label"}, map[string]string{keys.LabelPreemptible: "false"}},
		{inventory.VM{ID: "vm", Platform: "standard-v3", Preemptible: true}, map[string]string{
			keys.LabelPreemptible: "true", keys.LabelInstanceType: "standard-v3", keys.LabelInstanceTypeBeta: "standard-v3",
		}},
	} {
		node.Labels, _ = Labels(NodeOf(node), untrustedListings(test.vm))
		if !maps.Equal(node.Labels, test.want) {
			t.Errorf("%+v: got %v", test.vm, node.Labels)
		}
		if again, _ := Labels(NodeOf(node), untrustedListings(test.vm)); again != nil {
			t.Errorf("%+v: would write %v again", test.vm, again)
		}
	}
}
