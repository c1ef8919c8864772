package verdict

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/yc-node/yc-node/pkg/inventory"
	"github.com/yc-node/yc-node/pkg/keys"
)

// round is what a listing and the Node show, 10 s after the last one, and whether the Node must then have the shutdown taint.
type round struct {
	// status is empty where the listing lacks the VM.
	status           inventory.Status
	kubelets, agents string
	renews, tainted  bool
}

func TestANodeWithBootTaintsKeepsTheShutdownTaint(t *testing.T) {
	stop := round{"STOPPED", "a", "a", false, true}
	times := func(n int, r round) []round { return slices.Repeat([]round{r}, n) }
	for name, rounds := range map[string][]round{
		"until its agent has recorded the boot": slices.Concat([]round{stop}, times(9, round{"RUNNING", "b", "a", true, true}), []round{{"RUNNING", "b", "b", false, false}}),
		"while it is still Ready in the old boot": slices.Concat([]round{stop}, times(9, round{"RUNNING", "a", "a", false, true}),
			times(3, round{"RUNNING", "a", "a", true, true}), []round{{"RUNNING", "b", "a", true, true}}),
		"until a kubelet has lived on in the old boot for the grace period": slices.Concat([]round{stop}, times(4, round{"RUNNING", "a", "a", true, true}),
			[]round{{"RUNNING", "a", "a", true, false}}),
		"through a second stop":                    {stop, {"STOPPED", "b", "b", false, true}, {"RUNNING", "b", "b", false, true}, {"RUNNING", "c", "c", false, false}},
		"also while the cloud is down":             slices.Concat([]round{stop}, times(9, round{"", "b", "a", true, true}), []round{{"", "b", "b", true, false}}),
		"from a start that follows an unseen stop": {{"PROVISIONING", "a", "a", false, true}, {"RUNNING", "b", "b", false, false}, {"RESTARTING", "b", "b", false, true}},
		"and one with none does not":               {{"STARTING", "a", "", false, false}, {"STOPPED", "a", "", false, true}, {"RUNNING", "b", "", false, false}},
	} {
		rules, now, lease := Rules{GracePeriod: 30 * time.Second}, start, Renewal{Exists: true, At: start}
		node := testNode("yandex://vm", "a", true)
		var comeback Comeback
		for i, r := range rounds {
			now = now.Add(10 * time.Second)
			if r.renews {
				lease.At = now
			}
			node.Status.NodeInfo.BootID = r.kubelets
			node.Annotations[keys.AnnotationManaged] = fmt.Sprintf(`{"version":1,"bootID":%q}`, r.agents)
			vm := inventory.VM{ID: "vm", Status: r.status}
			if r.status == "" {
				vm.ID = "other"
			}
			n, listings := NodeOf(node), untrustedListings(vm)
			comeback = comeback.AfterListings(n, listings)
			isBack := false
			if KubeletDecidesTaints(n, listings) {
				comeback = comeback.AfterReading(n, lease, now)
				isBack = rules.IsBack(n, comeback)
			}
			node.Spec.Taints = Taints(n, listings, isBack).Taints
			if tainted := len(node.Spec.Taints) > 0; tainted != r.tainted {
				t.Errorf("%s: round %d, %+v: tainted is %t", name, i+1, r, tainted)
			}
		}
	}
}
