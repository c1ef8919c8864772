package simulation

import (
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"pgregory.net/rapid"

	"github.com/yc-node/yc-node/controller/internal/cloud"
	"github.com/yc-node/yc-node/controller/internal/control"
	"github.com/yc-node/yc-node/controller/internal/reboots"
	"github.com/yc-node/yc-node/internal/seeded"
	"github.com/yc-node/yc-node/pkg/inventory"
)

func TestMain(m *testing.M) { seeded.Main(m, 1000) }

// TestHistories checks every write as it is made. At the end, with the faults gone,
// each request must have ended, or say why it waits.
func TestHistories(t *testing.T) {
	totals := &totals{}
	rapid.Check(t, func(t *rapid.T) {
		w := newWorld(t, totals)
		for range w.Below(14) {
			w.happen()
			w.run(w.Below(5), time.Duration(1+w.Below(15))*time.Second)
		}
		w.end()
		totals.histories++
	})
	if !t.Failed() && min(totals.restarts, totals.starts) < totals.histories/4 {
		t.Errorf("%+v, so they check little", *totals)
	}
	t.Logf("%+v", *totals)
}

func pick[T any](w *world, among ...T) T { return seeded.Pick(w.Dice, among...) }

func newWorld(t *rapid.T, totals *totals) *world {
	w := &world{Dice: seeded.Dice{T: t}, now: time.Date(2030, 1, 1, 11, 58, 0, 0, time.UTC), totals: totals, capacity: 100}
	w.windowClosesAt = pick(w, 24, 24, 24, 12)
	window, err := reboots.ParseWindow(nil, fmt.Sprintf("00:00-%d:00", w.windowClosesAt), "UTC")
	if err != nil {
		t.Fatal(err)
	}
	w.rules = reboots.Rules{
		MaxReboots: pick(w, 1, 1, 2), DrainTimeout: 3 * time.Minute, BootTimeout: 2 * time.Minute, Window: window,
		MaxUnready: new(intstr.FromInt(w.Below(2))), RepairAfter: pick(w, 0, 40*time.Second), MaxUnreadyForRepair: new(intstr.FromInt(1 + w.Below(2))),
		ProtectedNamespaces: pick(w, nil, labels.SelectorFromSet(labels.Set{"tier": "production"})),
	}
	for i := range pick(w, 2, 3, 4, 8) {
		m := w.addMachine("node-" + strconv.Itoa(i))
		for range w.Below(3) {
			w.schedule(m)
		}
	}
	w.elect()
	return w
}

func (w *world) schedule(m *machine) {
	p := &pod{}
	p.Name, p.Namespace, p.Spec.NodeName = w.next("pod"), pick(w, "production", "test"), m.node.Name
	p.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "ReplicaSet", Controller: new(true)}}
	switch w.Below(12) {
	case 8, 9:
		p.budget = true
	case 10:
		p.OwnerReferences[0].Kind, p.Spec.Tolerations, p.mustStay = "DaemonSet", []corev1.Toleration{{Operator: corev1.TolerationOpExists}}, true
	case 11:
		p.OwnerReferences, p.mustStay = pick(w, nil, []metav1.OwnerReference{{APIVersion: "batch/v1", Kind: "Job", Controller: new(true)}}), true
	}
	if m.isReady() && !m.node.Spec.Unschedulable && w.causeOf(m) == "" {
		m.pods = append(m.pods, p)
	}
}

func (w *world) happen() {
	switch w.Below(10) {
	case 0, 1:
		everywhere := pick(w, w.request, w.preempt)
		for _, m := range w.machines {
			everywhere(m)
		}
	case 2, 3, 4, 5:
		pick(w, w.request, w.request, w.requireReboot, w.cancel, w.preempt, w.stopForGood, w.takeOutOfService, w.hang, w.schedule, w.toggleCordon, w.mark)(pick(w, w.machines...))
	case 6, 7:
		w.faults.writesToFault, w.faults.faultLands, w.faults.faultIsDeath = 1+w.Below(6), w.OneIn(2), w.OneIn(2)
	case 8:
		f := &w.faults
		*pick(w, &f.listingFails, &f.cloudFails, &f.apiFails, &f.roleIsMissing, &f.restartsFail, &w.paused) = true
		w.capacity = w.Below(4)
	case 9:
		w.faults, w.paused = faults{}, false
		if w.OneIn(2) {
			w.elect()
		}
	}
}

func (w *world) request(m *machine) {
	m.requests++
	w.edit(m, func(node *corev1.Node) { node.Annotations["yc-node/reboot"] = w.next("reason") })
}

func (w *world) requireReboot(m *machine) {
	m.requests++
	w.edit(m, func(node *corev1.Node) {
		node.Status.Conditions[1].Status = corev1.ConditionTrue
		node.Status.Conditions[1].Message = "The file exists in the boot " + node.Status.NodeInfo.BootID + "."
	})
}

func (w *world) cancel(m *machine) {
	m.requests, m.gaveUp = 0, true
	w.edit(m, func(node *corev1.Node) {
		delete(node.Annotations, "yc-node/reboot")
		node.Status.Conditions[1].Status = corev1.ConditionFalse
	})
}

func (w *world) preempt(m *machine) {
	if m.vm.Status == inventory.Running && m.vm.Preemptible {
		w.stop(m, cloud.Preemption)
	}
}

func (w *world) stopForGood(m *machine) {
	switch m.vm.Status {
	case inventory.Running:
		w.stop(m, pick(w, cloud.Stop, cloud.GuestStop, cloud.Crash))
	case inventory.Stopped:
		w.stop(m, cloud.Stop)
	default:
	}
}

// takeOutOfService does as the pruner and the taint manager do.
func (w *world) takeOutOfService(m *machine) {
	if m.vm.Status != inventory.Stopped {
		return
	}
	w.edit(m, func(node *corev1.Node) {
		node.Spec.Taints = []corev1.Taint{{Key: "node.kubernetes.io/out-of-service", Effect: corev1.TaintEffectNoExecute}}
	})
	for _, p := range m.pods {
		if !p.isDaemon() {
			p.endsAt = w.now.Add(20 * time.Second)
		}
	}
}

// hang stops a kubelet, which a restart may or may not bring back.
func (w *world) hang(m *machine) {
	m.broken = w.OneIn(2)
	if m.isReady() && w.OneIn(2) {
		w.kubeletGoesDown(m)
		m.silentSince = w.now
	}
}

func (w *world) toggleCordon(m *machine) {
	// After our own cordon has been lifted once, nothing can tell a new one from ours.
	m.cordonedByAPerson = !m.node.Spec.Unschedulable && !m.has("yc-node/cordoned-for-reboot")
	m.cordonedByUs = false
	w.edit(m, func(node *corev1.Node) { node.Spec.Unschedulable = !node.Spec.Unschedulable })
}

func (w *world) mark(m *machine) {
	if w.OneIn(2) {
		m.gaveUp = true
		w.edit(m, func(node *corev1.Node) { node.Annotations["yc-node/protect"] = "" })
	} else {
		w.edit(m, func(node *corev1.Node) { node.Labels[corev1.LabelNodeExcludeBalancers] = "theirs" })
	}
}

// end lifts the faults and the budgets, and lets every kubelet come up that can.
func (w *world) end() {
	w.faults, w.paused, w.capacity = faults{}, false, 100
	for _, m := range w.machines {
		m.broken = false
		if m.vm.Status == inventory.Running && !m.isReady() {
			w.boot(m)
		}
		for _, p := range m.pods {
			p.budget = false
		}
	}
	w.run(1, interval)
	for ticks := 0; w.owed() != nil && !w.isHalted(); ticks++ {
		w.require(ticks < 400, w.owed(), "it is still owed a start or a reboot")
		w.run(1, 15*time.Second)
	}

	rows, err := w.controllers[0].Plan(background, w.view())
	for _, m := range w.machines {
		explained := slices.ContainsFunc(rows, func(row control.Row) bool { return row.About.Name == m.node.Name && row.Message != "" })
		w.require(err == nil && (explained || !m.has("yc-node/reboot")), m, "its request waits, and the plan does not say why")
		leftBehind := m.cordonedByUs || m.has("yc-node/cordoned-for-reboot") || m.node.Labels[corev1.LabelNodeExcludeBalancers] == "yc-node"
		w.require(!leftBehind || w.causeOf(m) != "", m, "a cordon or a label is left behind")
	}
}

// isHalted is true while a Node that cannot go on keeps its place, as it should. Its
// VM was stopped by a person, or another control-plane Node's was.
func (w *world) isHalted() bool {
	if w.count(func(m *machine) bool { return m.vm.Status == inventory.Provisioning || !m.upAt.IsZero() }) > 0 {
		return false
	}
	isOff := func(m *machine) bool { return m.vm.Status == inventory.Stopped && m != w.owed() }
	controlPlaneIsOff := w.count(func(m *machine) bool { return m.controlPlane && isOff(m) }) > 0
	return w.owed().vm.Status == inventory.Running &&
		w.count(func(m *machine) bool { return w.causeOf(m) != "" && (isOff(m) || m.controlPlane && controlPlaneIsOff) }) > 0
}
