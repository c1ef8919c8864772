package verdict

import (
	"errors"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/yc-node/yc-node/internal/reason"
	"github.com/yc-node/yc-node/pkg/inventory"
	"github.com/yc-node/yc-node/pkg/keys"
)

var (
	start   = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	errDown = errors.New("down")
)

func testNode(providerID, folder string, ready bool) *corev1.Node {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{
		Name: "n", CreationTimestamp: metav1.NewTime(start.Add(-time.Hour)), Annotations: map[string]string{keys.AnnotationFolderID: folder},
	}}
	node.Spec.ProviderID = providerID
	node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionUnknown}}
	if ready {
		node.Status.Conditions[0].Status = corev1.ConditionTrue
	}
	return node
}

// story is a Node that the rules allow to go, until a test changes one thing.
type story struct {
	Case
	node    *corev1.Node
	listing Listing
	// leases are what the first reading, one at the due time and the last one show.
	leases   [3]Renewal
	leaseErr error
	// found and lookupErr are the lookup's answer, and lookupAge how long ago it was.
	found     inventory.VM
	lookupErr error
	lookupAge time.Duration
	waited    time.Duration
	// stopAt ends the story before that step.
	stopAt Action
}

func (s *story) verdict() Verdict {
	s.Node = NodeOf(s.node)
	witness := NodeOf(testNode("yandex://witness", "a", true))
	s.Survey = NewSurvey(s.Rules, []Listing{s.listing}, []*Node{s.Node, witness})
	s.Now = start.Add(s.waited)
	e := Evidence{}.AfterSurvey(s.Rules, s.Survey, s.Node, start).AfterLease(s.Node, s.leases[0], nil, start)
	e = e.AfterLease(s.Node, s.leases[1], s.leaseErr, s.Now)
	if s.stopAt != LookUp {
		e = e.AfterLookup(s.Rules, s.Survey, s.found, s.lookupErr, s.Now)
	}
	if s.Now = s.Now.Add(s.lookupAge); s.stopAt == "" {
		e = e.AfterLease(s.Node, s.leases[2], nil, s.Now)
	}
	s.Evidence = e
	return Judge(s.Case)
}

func (s *story) stopped() {
	s.found, s.lookupErr = inventory.VM{ID: "vm", FolderID: "a", Status: inventory.Stopped}, nil
	s.listing.VMs, s.Rules.OutOfServiceAfter = append(s.listing.VMs, s.found), 20*time.Second
}

func TestJudge(t *testing.T) {
	old, renewed := Renewal{true, start}, Renewal{true, start.Add(-time.Hour)} // A wrong clock changes nothing.
	taint := func(key string) func(*story) {
		return func(s *story) { s.node.Spec.Taints = []corev1.Taint{{Key: key}} }
	}
	for _, test := range []struct {
		name    string
		change  func(*story)
		action  Action
		rule    Rule
		warning reason.Reason
	}{
		{"every rule holds", func(*story) {}, Delete, RuleUnchanged, ""},
		{"still Ready", func(s *story) { s.node = testNode("yandex://vm", "a", true) }, Delete, RuleUnchanged, ""},
		{"an older providerID", func(s *story) { s.node = testNode("yandex://a/z/n", "", false) }, Delete, RuleUnchanged, ""},

		{"bare metal", func(s *story) { s.node.Spec.ProviderID = "" }, Keep, RuleOurs, ""},
		{"another provider's", func(s *story) { s.node.Spec.ProviderID = "aws:///vm" }, Keep, RuleOurs, ""},
		{"unparsable", func(s *story) { s.node.Spec.ProviderID = "yandex://a/b" }, Keep, RuleOurs, reason.ProviderIDInvalid},
		{"another folder's", func(s *story) { s.node = testNode("yandex://vm", "b", false) }, Keep, RuleOurs, ""},
		{"moved away with the shutdown taint", func(s *story) {
			s.node = testNode("yandex://vm", "b", true)
			taint(keys.TaintShutdown)(s)
		}, Keep, RuleOurs, reason.VMInAnotherFolder},
		{"named in another folder", func(s *story) { s.node = testNode("yandex://b/z/n", "a", false) }, Keep, RuleOurs, ""},
		{"long uninitialized", taint(keys.TaintUninitialized), Keep, RuleOurs, reason.NodeUninitialized},

		{"protected", func(s *story) { s.node.Annotations[keys.AnnotationProtect] = "" }, Keep, RuleUnprotected, ""},
		{"young", func(s *story) { s.node.CreationTimestamp.Time = start }, Wait, RuleUnprotected, ""},

		{"a failed page", func(s *story) { s.listing.Err = errDown }, Keep, RuleBelievable, ""},

		{"listed", func(s *story) { s.listing.VMs = append(s.listing.VMs, inventory.VM{ID: "vm"}) }, Keep, RuleMissing, ""},
		{"listed by name", func(s *story) {
			s.node, s.listing.VMs[0].Name = testNode("yandex://a/z/n", "", false), "n"
		}, Keep, RuleMissing, ""},
		{"its name is another VM's now", func(s *story) {
			s.node, s.listing.VMs[0].Name = testNode("yandex://a/z/n", "a", false), "n"
			s.node.Annotations[keys.AnnotationInstanceID] = "vm"
		}, Delete, RuleUnchanged, ""},
		{"within the grace period", func(s *story) { s.waited -= time.Millisecond }, Wait, RuleMissing, ""},

		{"a live kubelet", func(s *story) { s.leases = [3]Renewal{old, renewed, renewed} }, Wait, RuleSilent, reason.KubeletAliveWithoutVM},
		{"a live kubelet, not looked up", func(s *story) { s.leases[1], s.stopAt = renewed, LookUp }, LookUp, RuleSilent, ""},
		{"an unreadable Lease", func(s *story) { s.leaseErr, s.stopAt = errDown, LookUp }, Wait, RuleSilent, reason.LeaseUnreadable},
		{"a Lease that was unreadable", func(s *story) { s.leaseErr = errDown }, Wait, RuleSilent, ""},
		{"no Lease, not Ready", func(s *story) { s.leases = [3]Renewal{} }, Delete, RuleUnchanged, ""},
		{"no Lease, Ready", func(s *story) { s.leases, s.node = [3]Renewal{}, testNode("yandex://vm", "a", true) }, Wait, RuleSilent, ""},

		{"not looked up", func(s *story) { s.stopAt = LookUp }, LookUp, RuleLookup, ""},
		{"a stale lookup", func(s *story) { s.lookupAge = 11 * time.Second }, LookUp, RuleLookup, ""},
		{"a failed lookup", func(s *story) { s.lookupErr = errDown }, Wait, RuleLookup, reason.LookupFailed},
		{"found after all", func(s *story) { s.found.FolderID, s.lookupErr = "a", nil }, Wait, RuleLookup, ""},
		{"moved", func(s *story) { s.found.FolderID, s.lookupErr = "b", nil }, Keep, RuleLookup, reason.VMInAnotherFolder},

		{"paused", func(s *story) { s.Pause.On = true }, Wait, RuleUnchanged, reason.PruningPaused},
		{"perhaps paused", func(s *story) { s.Pause.Err = errDown }, Wait, RuleUnchanged, reason.PruningPaused},
		{"over budget", func(s *story) { s.BudgetFree = start.Add(time.Hour) }, Wait, RuleUnchanged, reason.BudgetExhausted},
		{"the Lease not read again", func(s *story) { s.stopAt = Recheck }, Recheck, RuleUnchanged, ""},
		{"renewed during the lookup", func(s *story) { s.leases[2] = renewed }, Wait, RuleSilent, reason.KubeletAliveWithoutVM},

		{"stopped", (*story).stopped, OutOfService, RuleUnchanged, ""},
		{"stopped, with the taint off", func(s *story) { s.stopped(); s.Rules.OutOfServiceAfter = 0 }, Keep, RuleMissing, ""},
		{"stopped, and tainted by a person", func(s *story) { s.stopped(); taint(keys.TaintOutOfService)(s) }, Keep, RuleMissing, ""},
		{"stopping", func(s *story) { s.stopped(); s.listing.VMs[1].Status = inventory.Stopping }, Keep, RuleMissing, ""},
		{"started since the listing", func(s *story) { s.stopped(); s.found.Status = "STARTING" }, Wait, RuleLookup, ""},
		{"stopped, with a live kubelet", func(s *story) { s.stopped(); s.leases[2] = renewed }, Wait, RuleSilent, ""},
	} {
		t.Run(test.name, func(t *testing.T) {
			s := &story{
				node:    testNode("yandex://vm", "a", false),
				listing: Listing{Folder: "a", VMs: []inventory.VM{{ID: "witness"}}},
				leases:  [3]Renewal{old, old, old}, lookupErr: inventory.ErrNotFound, waited: 30 * time.Second,
			}
			s.Rules = Rules{Interval: 10 * time.Second, GracePeriod: 30 * time.Second, MinNodeAge: 2 * time.Minute, UninitializedAfter: 5 * time.Minute}
			test.change(s)
			if got := s.verdict(); got.Action != test.action || got.Rule != test.rule || got.Warning != test.warning {
				t.Errorf("got %+v, want %s by rule %d with the warning %q", got, test.action, test.rule, test.warning)
			}
		})
	}
}

func TestBudget(t *testing.T) {
	for nodes, want := range map[int]int{0: 10, 109: 10, 110: 11, 5000: 500} {
		if got := (Rules{}).PerMinute(nodes); got != want {
			t.Errorf("%d Nodes have a budget of %d, want %d", nodes, got, want)
		}
	}
	spent := Budget{}.Spend(start).Spend(start.Add(40 * time.Second))
	for limit, want := range map[int]time.Time{3: {}, 2: start.Add(time.Minute), 1: start.Add(100 * time.Second)} {
		if got := spent.Free(limit, start); !got.Equal(want) {
			t.Errorf("a limit of %d has room at %s, want %s", limit, got, want)
		}
	}
	if !(Budget{}).Free(0, start).After(start) {
		t.Error("a limit of 0 has room")
	}
}
