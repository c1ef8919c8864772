package loop_test

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/yc-node/yc-node/internal/reason"
	"github.com/yc-node/yc-node/pkg/inventory"
	"github.com/yc-node/yc-node/pkg/keys"
	"github.com/yc-node/yc-node/pruner/internal/loop"
	"github.com/yc-node/yc-node/pruner/internal/verdict"
)

// As in a real cluster.
const (
	renewEvery    = 10 * time.Second
	notReadyAfter = 50 * time.Second
)

type failer interface {
	Fatalf(format string, args ...any)
}

// world is a cloud and a cluster on a fake clock, with the real loop between them.
// Its side of the loop's interfaces is in ports_test.go, and what it checks at each
// write is in oracle_test.go.
type world struct {
	t       failer
	now     time.Time
	rules   verdict.Rules
	folders []string
	serial  int

	vms    []*inventory.VM
	nodes  []*node
	paused bool
	faults faults

	pruner *loop.Pruner
	state  loop.State
	term   term
	calls  int
	told   []reason.Notice
	// assessing is set once a step is past its round of listings.
	assessing bool

	// journal is the text on the leader's Lease, and unsaved what its next renewal stores.
	journal, unsaved string
	// acted and deleted are the writes of all leaders.
	acted     map[string][]time.Time
	deleted   []*node
	mostNodes int
}

// node is a Node, its kubelet, and what the pruner's cache has of it.
type node struct {
	object corev1.Node
	// vm is the VM that the providerID was made for.
	vm     *inventory.VM
	cached *verdict.Node

	alive, noLease bool
	// lastSign is when the kubelet last did anything, by the true clock.
	lastSign time.Time
	skew     time.Duration
	renewed  time.Time
	// shutDownAt is when it last got the shutdown taint.
	shutDownAt time.Time
}

func newWorld(t failer, rules verdict.Rules, folders ...string) *world {
	w := &world{t: t, now: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC), rules: rules, folders: folders, acted: map[string][]time.Time{}}
	w.elect()
	return w
}

func defaultRules() verdict.Rules {
	return verdict.Rules{Interval: 10 * time.Second, GracePeriod: 30 * time.Second, MinNodeAge: 2 * time.Minute, UninitializedWarningAfter: 5 * time.Minute}
}

// elect starts a new leader, as after a crash of the last.
func (w *world) elect() {
	w.unsaved = w.journal
	w.term, w.state = newTerm(), loop.State{}
	w.pruner = loop.New(w.config())
}

func (w *world) config() loop.Config {
	return loop.Config{
		Rules: w.rules, Folders: w.folders, Cloud: w, Cluster: w, Writer: w, Handover: w,
		Changed: func(n reason.Notice) { w.told = append(w.told, n) },
		Now:     func() time.Time { return w.now },
	}
}

// run lets time pass, with the leader waking when it asks to.
func (w *world) run(d time.Duration) {
	end := w.now.Add(d)
	for steps := 0; w.state.Next.Before(end) && w.now.Before(end); steps++ {
		if steps > 100+int(d/time.Second) {
			w.t.Fatalf("a busy loop: %d steps in %s", steps, d)
		}
		w.pass(max(w.state.Next.Sub(w.now), 0))
		w.assessing = false
		w.state = w.pruner.Step(background)
	}
	w.pass(max(end.Sub(w.now), 0))
}

// pass moves the clock, the kubelets and the node lifecycle controller.
func (w *world) pass(d time.Duration) {
	w.now = w.now.Add(d)
	if d >= 2*time.Second {
		w.journal = w.unsaved
	}
	for _, n := range w.nodes {
		if silence := w.now.Sub(n.lastSign); n.alive && silence >= renewEvery {
			n.renew(w.now.Add(-(silence % renewEvery)))
		} else if !n.alive && silence >= notReadyAfter && n.ready().Status != corev1.ConditionUnknown {
			n.ready().Status = corev1.ConditionUnknown
			w.changed(n)
		}
	}
}

func (n *node) renew(at time.Time)           { n.lastSign, n.renewed = at, at.Add(n.skew) }
func (n *node) ready() *corev1.NodeCondition { return &n.object.Status.Conditions[0] }

func (w *world) next(prefix string) string {
	w.serial++
	return prefix + strconv.Itoa(w.serial)
}

// changed gives a Node a new version, which the watch delivers unless it is stuck.
func (w *world) changed(n *node) {
	n.object.ResourceVersion = w.next("")
	if !w.faults.watchStuck || n.cached == nil {
		n.cached = verdict.NodeOf(&n.object)
	}
}

func (w *world) createVM(name, folder string) *inventory.VM {
	vm := &inventory.VM{ID: w.next("vm"), Name: name, FolderID: folder, Status: inventory.Running, Platform: "standard-v3"}
	w.vms = append(w.vms, vm)
	return vm
}

func (w *world) deleteVM(vm *inventory.VM) {
	w.vms = slices.DeleteFunc(w.vms, func(other *inventory.VM) bool { return other == vm })
	w.powerOff(vm)
}

func (w *world) powerOff(vm *inventory.VM) {
	for _, n := range w.nodes {
		n.alive = n.alive && n.vm != vm
	}
}

// style is the way in which a Node names its VM.
type style int

const (
	recorded    style = iota // as the agent leaves it
	unrecorded               // a providerID and no folder
	older                    // the older providerID, alone
	olderWithID              // the same, once the agent has run
	foreign
	malformed
	bare
	uninitialized
	withoutID // its agent never ran
	styles
)

// register makes a Ready Node of the VM's name, in place of any that has it.
func (w *world) register(vm *inventory.VM, s style, age time.Duration) *node {
	n := &node{vm: vm}
	n.object.ObjectMeta = metav1.ObjectMeta{
		Name: vm.Name, UID: types.UID(w.next("uid")), CreationTimestamp: metav1.NewTime(w.now.Add(-age)), Annotations: map[string]string{},
	}
	n.object.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady}}
	byName := fmt.Sprintf("yandex://%s/ru-central1-a/%s", vm.FolderID, vm.Name)
	n.object.Spec.ProviderID = [...]string{
		recorded: "yandex://" + vm.ID, unrecorded: "yandex://" + vm.ID, uninitialized: "yandex://" + vm.ID,
		older: byName, olderWithID: byName, foreign: "aws:///" + vm.ID, malformed: "yandex://a/" + vm.ID, bare: "", withoutID: "",
	}[s]
	if s != unrecorded && s != older && s != withoutID {
		n.object.Annotations[keys.AnnotationFolderID] = vm.FolderID
	}
	if s == olderWithID {
		n.object.Annotations[keys.AnnotationInstanceID] = vm.ID
	}
	if s == uninitialized || s == withoutID {
		n.object.Spec.Taints = []corev1.Taint{{Key: keys.TaintUninitialized, Effect: corev1.TaintEffectNoSchedule}}
	}
	w.remove(vm.Name)
	w.nodes = append(w.nodes, n)
	w.adopt(n)
	return n
}

// adopt starts a kubelet on a Node, which keeps its UID.
func (w *world) adopt(n *node) {
	n.alive = true
	n.renew(w.now)
	w.postStatus(n)
}

func (w *world) postStatus(n *node) {
	// A second on, since the field has no finer grain and a restart takes time.
	at := w.now.Add(n.skew).Truncate(time.Second)
	if at.Equal(n.ready().LastHeartbeatTime.Time) {
		at = at.Add(time.Second)
	}
	n.ready().Status, n.ready().LastHeartbeatTime, n.lastSign = corev1.ConditionTrue, metav1.NewTime(at), w.now
	w.changed(n)
}

func (w *world) find(name string) *node {
	if i := slices.IndexFunc(w.nodes, func(n *node) bool { return n.object.Name == name }); i >= 0 {
		return w.nodes[i]
	}
	return nil
}

func (w *world) remove(name string) {
	w.nodes = slices.DeleteFunc(w.nodes, func(n *node) bool { return n.object.Name == name })
}

// workers adds long-standing Nodes with live kubelets.
func (w *world) workers(count int) []*node {
	nodes := make([]*node, count)
	for i := range nodes {
		nodes[i] = w.register(w.createVM(w.next("worker-"), w.folders[0]), recorded, time.Hour)
	}
	return nodes
}
