package loop_test

import (
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/yc-node/yc-node/internal/reason"
	"github.com/yc-node/yc-node/pkg/inventory"
	"github.com/yc-node/yc-node/pkg/keys"
	"github.com/yc-node/yc-node/pruner/internal/loop"
	"github.com/yc-node/yc-node/pruner/internal/verdict"
)

func (w *world) warnings(why reason.Reason) int {
	return len(slices.DeleteFunc(slices.Clone(w.state.Warnings), func(n reason.Notice) bool { return n.Reason != why }))
}

func TestANodeGoesWhenItComesDue(t *testing.T) {
	rules := defaultRules()
	rules.GracePeriod = 33 * time.Second
	w := newWorld(t, rules, "a")
	gone := w.workers(3)[0]
	w.run(time.Second)
	w.deleteVM(gone.vm)

	// The next listing is at 10 s, so it is due at 43 s, between two listings.
	w.run(41900 * time.Millisecond)
	if len(w.nodes) != 3 {
		t.Fatal("deleted before the grace period was over")
	}
	w.run(200 * time.Millisecond)
	if len(w.nodes) != 2 {
		t.Fatal("not deleted when the grace period was over")
	}
}

func TestAKubeletThatPostsOnlyItsStatusKeepsItsNode(t *testing.T) {
	w := newWorld(t, defaultRules(), "a")
	adopted := w.workers(3)[0]
	w.deleteVM(adopted.vm)
	w.run(29 * time.Second)
	w.postStatus(adopted)
	w.run(30 * time.Second)
	if len(w.nodes) != 3 {
		t.Fatal("deleted within the grace period of a status")
	}
	w.run(2 * time.Second)
	if len(w.nodes) != 2 {
		t.Fatal("not deleted once the kubelet was silent again")
	}
}

func TestADeletionThatWasPutOffGetsANewLookup(t *testing.T) {
	rules := defaultRules()
	rules.Interval = 3 * time.Second
	w := newWorld(t, rules, "a")
	w.workers(3)[0].alive = false
	w.faults = faults{listings: map[string]listingFault{"a": {hide: 1}}, lookupsDeny: true, inLookup: func(*node) { w.paused = true }}
	w.run(31 * time.Second)
	w.faults.lookupsDeny, w.paused = false, false
	w.run(time.Minute)
	if len(w.nodes) != 3 {
		t.Fatal("deleted on the word of the lookup before the pause")
	}
}

func TestAMassDeletionGoesAtTheBudgetsPace(t *testing.T) {
	w := newWorld(t, defaultRules(), "a")
	for _, n := range w.workers(200)[:100] {
		w.deleteVM(n.vm)
	}
	w.run(31 * time.Second)
	if len(w.nodes) != 180 || w.warnings(reason.BudgetExhausted) != 80 {
		t.Fatalf("%d Nodes and %d warnings after the first minute's budget, want 180 and 80", len(w.nodes), w.warnings(reason.BudgetExhausted))
	}
	w.run(7 * time.Minute)
	if len(w.nodes) != 100 {
		t.Fatalf("%d Nodes in the end, want 100", len(w.nodes))
	}
}

func TestCloudCallsDoNotGrowWithTroubledNodes(t *testing.T) {
	for name, test := range map[string]struct {
		trouble   func(*world, *node)
		perMinute int
	}{
		"NotReady":     {func(_ *world, n *node) { n.alive = false }, 6},
		"stopped":      {func(_ *world, n *node) { n.alive, n.vm.Status = false, inventory.Stopped }, 6},
		"moved":        {func(_ *world, n *node) { n.vm.FolderID = "unlisted" }, 24},
		"lookups fail": {func(w *world, n *node) { w.deleteVM(n.vm); w.faults.lookupsFail = true }, 24},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, defaultRules(), "a")
			for _, n := range w.workers(200)[:60] {
				test.trouble(w, n)
			}
			w.run(2 * time.Minute)
			w.calls = 0
			w.run(time.Minute)
			if w.calls > test.perMinute || len(w.nodes) != 200 {
				t.Errorf("%d calls a minute and %d Nodes, want at most %d and 200", w.calls, len(w.nodes), test.perMinute)
			}
		})
	}
}

func TestABacklogOfFruitlessLookupsDoesNotHoldUpANewDeletion(t *testing.T) {
	w := newWorld(t, defaultRules(), "a")
	nodes := w.workers(200)
	for _, n := range nodes[:90] {
		n.alive, n.vm.FolderID = false, "unlisted"
	}
	w.run(time.Minute)
	w.deleteVM(nodes[199].vm)
	w.run(41 * time.Second)
	if len(w.nodes) != 199 {
		t.Errorf("%d Nodes, want 199", len(w.nodes))
	}
}

func TestNoDeadNodeStarvesBehindOtherSuspects(t *testing.T) {
	for name, trouble := range map[string]func(*world, *node){
		"protected": func(w *world, n *node) {
			w.deleteVM(n.vm)
			n.object.Annotations[keys.AnnotationProtect] = ""
			w.changed(n)
		},
		"with live kubelets": func(w *world, n *node) { w.deleteVM(n.vm); n.alive = true },
		"stopped": func(w *world, n *node) {
			n.alive, n.vm.Status = false, inventory.Stopped
			n.object.Spec.Taints = []corev1.Taint{{Key: keys.TaintShutdown, Effect: corev1.TaintEffectNoSchedule}}
			w.changed(n)
		},
	} {
		t.Run(name, func(t *testing.T) {
			rules := defaultRules()
			rules.OutOfServiceAfter, rules.MaxDeletions = 30*time.Second, new(intstr.FromInt32(1000))
			w := newWorld(t, rules, "a")
			nodes := w.workers(300)
			for _, n := range nodes[:140] {
				trouble(w, n)
			}
			w.faults.apiLatency = 250 * time.Millisecond
			w.run(41 * time.Second)
			w.deleteVM(nodes[299].vm)
			w.run(47 * time.Second)
			if len(w.nodes) != 299 {
				t.Errorf("%d Nodes, want 299", len(w.nodes))
			}
		})
	}
}

func TestTheBudgetOutlastsALeader(t *testing.T) {
	rules := defaultRules()
	rules.MaxDeletions = new(intstr.FromInt32(5))
	w := newWorld(t, rules, "a")
	for _, n := range w.workers(40)[:15] {
		w.deleteVM(n.vm)
	}
	w.run(31 * time.Second)
	w.elect()
	w.run(58 * time.Second)
	if len(w.nodes) != 35 {
		t.Fatalf("%d Nodes within a minute of the first deletion, want 35", len(w.nodes))
	}
	w.run(2 * time.Second)
	if len(w.nodes) != 30 {
		t.Fatalf("%d Nodes after that minute, want 30", len(w.nodes))
	}
}

func TestAFailedListingDoesNotRestartTheSilenceOfANodeWithoutID(t *testing.T) {
	rules := defaultRules()
	rules.PruneUninitializedAfter = time.Hour
	w := newWorld(t, rules, "a")
	w.workers(3)
	w.deleteVM(w.register(w.createVM("new", "a"), withoutID, 0).vm)
	w.run(50 * time.Minute)
	w.faults.listings = map[string]listingFault{"a": {fail: true}}
	w.run(time.Minute)
	w.faults.listings = nil
	w.run(9*time.Minute - time.Second)
	if len(w.nodes) != 4 || w.warnings(reason.NodeUninitialized) != 1 {
		t.Fatalf("%d Nodes and the warnings %v before the hour is over", len(w.nodes), w.state.Warnings)
	}
	w.run(2 * time.Second)
	if len(w.nodes) != 3 {
		t.Fatal("not deleted after the hour")
	}
}

func TestAMovedVMIsNotLookedUpEveryInterval(t *testing.T) {
	w := newWorld(t, defaultRules(), "a")
	moved := w.workers(3)[0]
	moved.alive, moved.vm.FolderID = false, "unlisted"
	w.run(5 * time.Minute)
	if lookups := w.calls - 30; lookups != 1 || w.warnings(reason.VMInAnotherFolder) != 1 {
		t.Errorf("%d lookups and warnings %v, want one of each", lookups, w.state.Warnings)
	}
}

func TestAFailedListingWarnsOnFewNodes(t *testing.T) {
	for nodes, want := range map[int]int{0: 1, 3: 3, 50: 10} {
		w := newWorld(t, defaultRules(), "a")
		w.workers(nodes)
		w.faults.listings = map[string]listingFault{"a": {hide: nodes, fail: true}}
		w.run(time.Second)
		if w.warnings(reason.ListingFailed) != want {
			t.Errorf("with %d Nodes: %d warnings, want %d", nodes, w.warnings(reason.ListingFailed), want)
		}
	}
}

func TestPreviewGivesALeadersVerdictsAndWritesNothing(t *testing.T) {
	w := newWorld(t, defaultRules(), "a")
	nodes := w.workers(8)
	w.deleteVM(nodes[0].vm)
	w.deleteVM(nodes[1].vm)
	nodes[1].alive = true
	nodes[2].vm.FolderID = "unlisted"
	nodes[3].alive, nodes[3].vm.Status = false, inventory.Stopped
	w.pass(time.Minute)

	outcomes, _ := loop.Preview(background, w.config(), "", nil)
	for i, want := range []verdict.Verdict{
		{Action: verdict.Delete, Rule: verdict.RuleLastChecks},
		{Action: verdict.Wait, Rule: verdict.RuleKubeletSilent},
		{Action: verdict.Keep, Rule: verdict.RuleLookup},
		{Action: verdict.Keep, Rule: verdict.RuleVMMissing},
	} {
		if got := outcomes[i].Verdict; got.Action != want.Action || got.Rule != want.Rule {
			t.Errorf("Node %d: got %+v, want %s by rule %d", i, got, want.Action, want.Rule)
		}
	}
	if outcomes[3].Changes[0].Reason != reason.ShutdownTaintAdded {
		t.Errorf("the stopped VM's Node would get %v", outcomes[3].Changes)
	}
	if len(w.nodes) != 8 || nodes[3].tainted(keys.TaintShutdown) {
		t.Error("it wrote")
	}
}
