package simulation

import (
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/yc-node/yc-node/controller/internal/cloud"
	"github.com/yc-node/yc-node/controller/internal/control"
	"github.com/yc-node/yc-node/controller/internal/fleet"
	"github.com/yc-node/yc-node/controller/internal/preempted"
	"github.com/yc-node/yc-node/controller/internal/reboots"
	"github.com/yc-node/yc-node/internal/reason"
	"github.com/yc-node/yc-node/internal/seeded"
	"github.com/yc-node/yc-node/pkg/inventory"
)

// world is a cloud and a cluster on a fake clock, with the real controllers between them.
type world struct {
	seeded.Dice
	now    time.Time
	serial int
	rules  reboots.Rules
	// windowClosesAt is the hour of the day from which the window is closed, or 24.
	windowClosesAt int

	machines []*machine
	paused   bool
	// capacity is how many more VMs can start.
	capacity int
	record   string
	version  string
	faults   faults

	controllers []control.Controller
	inventory   *fleet.Inventory
	warnings    []reason.Notice
	totals      *totals
}

type totals struct{ histories, restarts, starts int }

// machine is a VM, its Node and its pods, with the truth about them.
type machine struct {
	vm         cloud.VM
	node       *corev1.Node
	pods       []*pod
	operations []*operation

	controlPlane, inGroup, tied, hasBootTaint bool
	// broken means that its kubelet does not come up after a boot.
	broken    bool
	stoppedBy cloud.Kind
	// upAt is when its kubelet comes up, and gatesPassAt when its boot taint leaves. Zero if not due.
	upAt, gatesPassAt time.Time
	// silentSince is when it began to run with no kubelet. Zero otherwise.
	silentSince time.Time
	detachesAt  time.Time

	// requests is how many times a reboot was asked for and not yet served.
	requests int
	// rebooting lasts from our restart until it is wholly back, or given up.
	rebooting, gaveUp, repaired     bool
	cordonedByUs, cordonedByAPerson bool
}

type pod struct {
	corev1.Pod
	// budget refuses its eviction, and mustStay says that no drain may move it.
	budget, mustStay bool
	endsAt           time.Time
}

type operation struct {
	cloud.Operation
	key    string
	endsAt time.Time
	fails  error
}

const interval = 10 * time.Second

func (w *world) next(prefix string) string {
	w.serial++
	return prefix + strconv.Itoa(w.serial)
}

// elect starts a new leader, with no memory.
func (w *world) elect() {
	env := control.Env{Changed: func(reason.Notice) {}, Now: func() time.Time { return w.now }, Interval: interval}
	w.controllers = []control.Controller{
		&reboots.Controller{Env: env, Rules: w.rules, Cloud: w, Cluster: w},
		&preempted.Controller{Env: env, Cloud: w, Cluster: w},
	}
	w.inventory = nil
	w.faults.dead = false
}

func (w *world) addMachine(name string) *machine {
	m := &machine{tied: !w.OneIn(12), controlPlane: w.OneIn(5), inGroup: w.OneIn(8), hasBootTaint: w.OneIn(3)}
	m.vm.VM = inventory.VM{ID: w.next("vm"), Name: name, FolderID: "a", Status: inventory.Running, Preemptible: !w.OneIn(6)}
	if !m.tied {
		m.vm.Name = "not-" + name
	}
	m.node = &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(w.next("uid")), Labels: map[string]string{}, Annotations: map[string]string{}}}
	m.node.Spec.ProviderID = "yandex://" + m.vm.ID
	m.node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady}, {Type: "yc-node/RebootRequired"}}
	if m.controlPlane {
		m.node.Labels["node-role.kubernetes.io/control-plane"] = ""
	}
	w.kubeletComesUp(m)
	w.gatesPass(m)
	w.machines = append(w.machines, m)
	return m
}

func (w *world) edit(m *machine, change func(*corev1.Node)) {
	m.node = m.node.DeepCopy()
	change(m.node)
	m.node.ResourceVersion = w.next("")
}

func (m *machine) isReady() bool { return m.node.Status.Conditions[0].Status == corev1.ConditionTrue }

func (m *machine) has(annotation string) bool {
	_, has := m.node.Annotations[annotation]
	return has
}

func (w *world) kubeletGoesDown(m *machine) {
	m.upAt, m.gatesPassAt = time.Time{}, time.Time{}
	w.edit(m, func(node *corev1.Node) { node.Status.Conditions[0].Status = corev1.ConditionUnknown })
}

// kubeletComesUp leaves the agent's record and condition as they were in the last boot.
func (w *world) kubeletComesUp(m *machine) {
	m.upAt, m.silentSince, m.repaired = time.Time{}, time.Time{}, false
	m.gatesPassAt = w.now.Add(20 * time.Second)
	w.edit(m, func(node *corev1.Node) {
		node.Status.Conditions[0].Status = corev1.ConditionTrue
		node.Status.NodeInfo.BootID = w.next("boot")
		node.Spec.Taints = nil
	})
	m.rebooting = m.rebooting && m.hasBootTaint
}

func (w *world) gatesPass(m *machine) {
	m.gatesPassAt, m.rebooting = time.Time{}, false
	w.edit(m, func(node *corev1.Node) {
		if m.hasBootTaint {
			node.Annotations["yc-node/managed"] = `{"version":1,"bootID":"` + node.Status.NodeInfo.BootID + `"}`
		}
	})
}

func (w *world) operate(m *machine, kind cloud.Kind, key string, takes time.Duration) *operation {
	// The cloud's clock is an hour behind ours, and never gives two operations one time.
	createdAt := w.now.Add(-time.Hour + time.Duration(w.serial))
	o := &operation{Operation: cloud.Operation{ID: w.next("operation"), Kind: kind, CreatedAt: createdAt, Done: takes == 0}, key: key, endsAt: w.now.Add(takes)}
	m.operations = append(m.operations, o)
	return o
}

func (w *world) stop(m *machine, by cloud.Kind) {
	w.operate(m, by, "", 0)
	m.vm.Status, m.stoppedBy, m.silentSince = inventory.Stopped, by, time.Time{}
	w.kubeletGoesDown(m)
}

func (w *world) boot(m *machine) {
	m.vm.Status, m.silentSince = inventory.Running, w.now
	if !m.broken {
		m.upAt = w.now.Add(10 * time.Second)
	}
}

// pass moves the clock, and all that happens by itself.
func (w *world) pass(d time.Duration) {
	w.now = w.now.Add(d)
	isDue := func(at time.Time) bool { return !at.IsZero() && !w.now.Before(at) }
	for _, m := range w.machines {
		for _, o := range m.operations {
			if !o.Done && isDue(o.endsAt) {
				w.finish(m, o)
			}
		}
		if isDue(m.upAt) {
			w.kubeletComesUp(m)
		}
		if isDue(m.gatesPassAt) {
			w.gatesPass(m)
		}
		pods := len(m.pods)
		m.pods = slices.DeleteFunc(m.pods, func(p *pod) bool { return isDue(p.endsAt) && (m.isReady() || len(m.node.Spec.Taints) > 0) })
		if len(m.pods) < pods {
			m.detachesAt = w.now.Add(10 * time.Second)
		}
	}
}

func (w *world) finish(m *machine, o *operation) {
	o.Done, o.Err = true, o.fails
	switch {
	case o.Err == nil:
		w.boot(m)
	case o.Kind == cloud.Start:
		m.vm.Status = inventory.Stopped
	}
}

func (w *world) view() *fleet.View {
	nodes := make([]*corev1.Node, len(w.machines))
	for i, m := range w.machines {
		nodes[i] = m.node
	}
	if w.inventory == nil || w.now.Sub(w.inventory.ListedAt) >= interval {
		folder := cloud.Folder{ID: "a"}
		for _, m := range w.machines {
			folder.VMs = append(folder.VMs, m.vm)
		}
		if w.faults.listingFails {
			folder.VMs, folder.Err = folder.VMs[:len(folder.VMs)/2], errDown
		}
		w.inventory = fleet.NewInventory([]cloud.Folder{folder}, nodes, fleet.Options{TrustEmptyFolder: true}, w.now)
	}
	return fleet.NewView(w.inventory, nodes)
}

// run lets time pass, in ticks far coarser than the daemon's.
func (w *world) run(ticks int, tick time.Duration) {
	for range ticks {
		w.pass(tick)
		w.warnings = nil
		view := w.view()
		for _, controller := range w.controllers {
			result := controller.Step(background, view)
			w.warnings = append(w.warnings, result.Warnings...)
		}
		if w.faults.dead {
			w.elect()
		}
	}
}
