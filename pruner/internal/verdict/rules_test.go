package verdict

import (
	"errors"
	"net/netip"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/yc-node/yc-node/internal/listing"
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
	node   *corev1.Node
	folder listing.Folder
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
	s.Listings = JudgeListings(s.Rules, []listing.Folder{s.folder}, []*Node{s.Node, witness})
	s.Now = start.Add(s.waited)
	e := Evidence{}.AfterListings(s.Rules, s.Listings, s.Node, start).AfterLease(s.Node, s.leases[0], nil, start)
	e = e.AfterLease(s.Node, s.leases[1], s.leaseErr, s.Now)
	if s.stopAt != LookUp {
		e = e.AfterLookup(s.Rules, s.Listings, s.found, s.lookupErr, s.Now)
	}
	s.Now = s.Now.Add(s.lookupAge)
	if s.stopAt == "" {
		e = e.AfterLease(s.Node, s.leases[2], nil, s.Now)
	}
	s.Evidence = e
	return Judge(s.Case)
}

func (s *story) stopped() {
	s.found, s.lookupErr = inventory.VM{ID: "vm", FolderID: "a", Status: inventory.Stopped}, nil
	s.folder.VMs, s.Rules.OutOfServiceAfter = append(s.folder.VMs, s.found), 20*time.Second
}

func TestJudge(t *testing.T) {
	old, renewed := Renewal{true, start}, Renewal{true, start.Add(-time.Hour)} // A wrong clock changes nothing.
	taint := func(key string) func(*story) {
		return func(s *story) { s.node.Spec.Taints = []corev1.Taint{{Key: key}} }
	}
	label := func(key, value string) func(*story) {
		return func(s *story) { s.node.Labels = map[string]string{key: value} }
	}
	withoutID := func(change func(*story)) func(*story) {
		return func(s *story) {
			s.node.Spec.ProviderID = ""
			s.Rules.PruneUninitializedAfter, s.waited = 10*time.Minute, 10*time.Minute
			taint(keys.TaintUninitialized)(s)
			change(s)
		}
	}
	for _, test := range []struct {
		name    string
		change  func(*story)
		action  Action
		rule    Rule
		warning reason.Reason
	}{
		{"every rule holds", func(*story) {}, Delete, RuleLastChecks, ""},
		{"still Ready", func(s *story) { s.node = testNode("yandex://vm", "a", true) }, Delete, RuleLastChecks, ""},
		{"an older providerID", func(s *story) { s.node = testNode("yandex://a/z/n", "", false) }, Delete, RuleLastChecks, ""},

		{"bare metal", func(s *story) { s.node.Spec.ProviderID = "" }, Keep, RuleOurNode, ""},
		{"another provider's", func(s *story) { s.node.Spec.ProviderID = "aws:///vm" }, Keep, RuleOurNode, ""},
		{"unparsable", func(s *story) { s.node.Spec.ProviderID = "yandex://a/b" }, Keep, RuleOurNode, reason.ProviderIDInvalid},
		{"another folder's", func(s *story) { s.node = testNode("yandex://vm", "b", false) }, Keep, RuleOurNode, ""},
		{"named in another folder", func(s *story) { s.node = testNode("yandex://b/z/n", "a", false) }, Keep, RuleOurNode, ""},
		{"uninitialized, with our providerID", taint(keys.TaintUninitialized), Delete, RuleLastChecks, ""},

		{"no ID", withoutID(func(*story) {}), Delete, RuleLastChecks, ""},
		{"no ID, and the flag is off", withoutID(func(s *story) { s.Rules.PruneUninitializedAfter = 0 }), Keep, RuleOurNode, ""},
		{"no ID, and initialized", withoutID(func(s *story) { s.node.Spec.Taints = nil }), Keep, RuleOurNode, ""},
		{"no ID, in the control plane", withoutID(label("node-role.kubernetes.io/control-plane", "")), Keep, RuleOurNode, ""},
		{"no ID, excluded", withoutID(label(keys.LabelExclude, "")), Keep, RuleOurNode, ""},
		{"no ID, protected", withoutID(func(s *story) { s.node.Annotations[keys.AnnotationProtect] = "" }), Keep, RuleUnprotected, ""},
		{"no ID, and a failed page", withoutID(func(s *story) { s.folder.Err = errDown }), Keep, RuleTrustedListing, ""},
		{"no ID, and a VM of its name", withoutID(func(s *story) { s.folder.VMs[0].Name = "n" }), Keep, RuleVMMissing, ""},
		{"no ID, and a VM of its FQDN", withoutID(func(s *story) { s.folder.VMs[0].FQDN = "n.ru-central1.internal" }), Keep, RuleVMMissing, ""},
		{"no ID, and a VM of its hostname", withoutID(label(corev1.LabelHostname, "witness.example.com")), Keep, RuleVMMissing, ""},
		{"no ID, and a VM of its suffix", withoutID(func(s *story) { s.node.Name = "pool-witness" }), Keep, RuleVMMissing, ""},
		{"no ID, and a VM of its address", withoutID(func(s *story) {
			s.node.Annotations[keys.AnnotationNodeIP] = "10.0.0.1"
			s.folder.VMs[0] = s.folder.VMs[0].WithAddresses(netip.MustParseAddr("10.0.0.1"))
		}), Keep, RuleVMMissing, ""},
		{"no ID, not silent for long enough", withoutID(func(s *story) { s.waited -= time.Second }), Wait, RuleKubeletSilent, ""},
		{"no ID, and a live kubelet", withoutID(func(s *story) { s.leases[2] = renewed }), Wait, RuleKubeletSilent, ""},

		{"protected", func(s *story) { s.node.Annotations[keys.AnnotationProtect] = "" }, Keep, RuleUnprotected, ""},
		{"young", func(s *story) { s.node.CreationTimestamp.Time = start }, Wait, RuleUnprotected, ""},

		{"a failed page", func(s *story) { s.folder.Err = errDown }, Keep, RuleTrustedListing, ""},

		{"listed", func(s *story) { s.folder.VMs = append(s.folder.VMs, inventory.VM{ID: "vm"}) }, Keep, RuleVMMissing, ""},
		{"listed by name", func(s *story) {
			s.node, s.folder.VMs[0].Name = testNode("yandex://a/z/n", "", false), "n"
		}, Keep, RuleVMMissing, ""},
		{"its name is another VM's now", func(s *story) {
			s.node, s.folder.VMs[0].Name = testNode("yandex://a/z/n", "a", false), "n"
			s.node.Annotations[keys.AnnotationInstanceID] = "vm"
		}, Delete, RuleLastChecks, ""},
		{"within the grace period", func(s *story) { s.waited -= time.Millisecond }, Wait, RuleVMMissing, ""},

		{"a live kubelet", func(s *story) { s.leases = [3]Renewal{old, renewed, renewed} }, Wait, RuleKubeletSilent, reason.KubeletAliveWithoutVM},
		{"a live kubelet, not looked up", func(s *story) { s.leases[1], s.stopAt = renewed, LookUp }, LookUp, RuleKubeletSilent, ""},
		{"an unreadable Lease", func(s *story) { s.leaseErr, s.stopAt = errDown, LookUp }, Wait, RuleKubeletSilent, reason.LeaseUnreadable},
		{"a Lease that was unreadable", func(s *story) { s.leaseErr = errDown }, Wait, RuleKubeletSilent, ""},
		{"no Lease, not Ready", func(s *story) { s.leases = [3]Renewal{} }, Delete, RuleLastChecks, ""},
		{"no Lease, Ready", func(s *story) { s.leases, s.node = [3]Renewal{}, testNode("yandex://vm", "a", true) }, Wait, RuleKubeletSilent, ""},

		{"not looked up", func(s *story) { s.stopAt = LookUp }, LookUp, RuleLookup, ""},
		{"a stale lookup", func(s *story) { s.lookupAge = 11 * time.Second }, LookUp, RuleLookup, ""},
		{"a failed lookup", func(s *story) { s.lookupErr = errDown }, Wait, RuleLookup, reason.LookupFailed},
		{"found after all", func(s *story) { s.found.FolderID, s.lookupErr = "a", nil }, Wait, RuleLookup, ""},
		{"moved", func(s *story) { s.found.FolderID, s.lookupErr = "b", nil }, Keep, RuleLookup, reason.VMInAnotherFolder},

		{"paused", func(s *story) { s.Pause.On = true }, Wait, RuleLastChecks, reason.PruningPaused},
		{"perhaps paused", func(s *story) { s.Pause.Err = errDown }, Wait, RuleLastChecks, reason.PruningPaused},
		{"over budget", func(s *story) { s.BudgetRoomAt = start.Add(time.Hour) }, Wait, RuleLastChecks, reason.BudgetExhausted},
		{"the Lease not read again", func(s *story) { s.stopAt = Recheck }, Recheck, RuleLastChecks, ""},
		{"renewed during the lookup", func(s *story) { s.leases[2] = renewed }, Wait, RuleKubeletSilent, reason.KubeletAliveWithoutVM},

		{"stopped", (*story).stopped, OutOfService, RuleLastChecks, ""},
		{"stopped, with the taint off", func(s *story) { s.stopped(); s.Rules.OutOfServiceAfter = 0 }, Keep, RuleVMMissing, ""},
		{"stopped, and tainted by a person", func(s *story) { s.stopped(); taint(keys.TaintOutOfService)(s) }, Keep, RuleVMMissing, ""},
		{"stopping", func(s *story) { s.stopped(); s.folder.VMs[1].Status = inventory.Stopping }, Keep, RuleVMMissing, ""},
		{"started since the listing", func(s *story) { s.stopped(); s.found.Status = "STARTING" }, Wait, RuleLookup, ""},
		{"stopped, with a live kubelet", func(s *story) { s.stopped(); s.leases[2] = renewed }, Wait, RuleKubeletSilent, ""},
	} {
		t.Run(test.name, func(t *testing.T) {
			s := &story{
				node:   testNode("yandex://vm", "a", false),
				folder: listing.Folder{ID: "a", VMs: []inventory.VM{{ID: "witness"}}},
				leases: [3]Renewal{old, old, old}, lookupErr: inventory.ErrNotFound, waited: 30 * time.Second,
			}
			s.Rules = Rules{Interval: 10 * time.Second, GracePeriod: 30 * time.Second, MinNodeAge: 2 * time.Minute, UninitializedWarningAfter: 5 * time.Minute}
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
	for nodes, want := range map[int]int{0: 0, 3: 1, 101: 6} {
		if got := (Rules{MaxDeletions: new(intstr.FromString("5%"))}).PerMinute(nodes); got != want {
			t.Errorf("5%% of %d Nodes is %d, want %d", nodes, got, want)
		}
	}
	spent := Budget{}.Spend(start).Spend(start.Add(40 * time.Second))
	for limit, want := range map[int]time.Time{3: {}, 2: start.Add(time.Minute), 1: start.Add(100 * time.Second)} {
		if got := spent.NextRoom(limit, start); !got.Equal(want) {
			t.Errorf("a limit of %d has room at %s, want %s", limit, got, want)
		}
	}
	if !(Budget{}).NextRoom(0, start).After(start) {
		t.Error("a limit of 0 has room")
	}
}

func TestNoAdviceIsToDeleteAControlPlaneNode(t *testing.T) {
	for _, providerID := range []string{"", "yandex://a/b", "yandex://vm"} {
		node := testNode(providerID, "a", true)
		node.Labels = map[string]string{"node-role.kubernetes.io/etcd": "true"}
		node.Spec.Taints = []corev1.Taint{{Key: keys.TaintUninitialized}}
		s := &story{
			node: node, folder: listing.Folder{ID: "a", VMs: []inventory.VM{{ID: "witness"}}},
			leases: [3]Renewal{{true, start}, {true, start.Add(time.Second)}, {true, start.Add(time.Second)}}, lookupErr: inventory.ErrNotFound,
		}
		s.Rules.GracePeriod, s.waited = time.Second, time.Second
		advice := s.verdict().Message
		uninitialized, _ := s.Rules.UninitializedWarning(s.Node, start)
		advice += uninitialized
		if !strings.Contains(advice, "etcd member") || strings.Contains(advice, "kubectl delete") || strings.Contains(advice, "Node yourself") {
			t.Errorf("%q gets the advice: %s", providerID, advice)
		}
	}
}
