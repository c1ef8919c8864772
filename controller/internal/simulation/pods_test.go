package simulation

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// The kinds of app, by what owns their pods.
const (
	replicaSet = "ReplicaSet"
	daemonSet  = "DaemonSet"
	job        = "Job"
	staticPod  = "Node"
	barePod    = "nothing"
)

const gracePeriod = 30 * time.Second

// app is a workload.
type app struct {
	name, namespace, kind string
	replicas              int
	// pool, if set, limits it to those Nodes. home, if set, gets its pods whenever it can.
	pool    string
	home    *machine
	startup time.Duration

	// minAvailable is its budget's, or 0 if it has none.
	minAvailable int
	// opensAfterCordon is an operator's budget, which allows nothing until a pod's Node is cordoned.
	opensAfterCordon bool
	budgetVersion    int

	hasVolume, hasEmptyDir, isSkipped bool
	// staysPending cannot pull its image.
	staysPending bool
}

type pod struct {
	*app
	name      string
	uid       types.UID
	createdAt time.Time
	// machine is nil while the pod is not scheduled.
	machine *machine

	// starts counts the runs of its containers, and isStarted says that one is on.
	starts    int
	isStarted bool
	hasRun    bool
	// serves is the truth, and looksReady what its status says.
	serves, looksReady bool
	readyChangedAt     time.Time

	deletedAt time.Time
	isEnding  bool
	// hasFinalizer keeps it Terminating.
	hasFinalizer bool
}

func (p *pod) String() string      { return p.namespace + "/" + p.name }
func (p *pod) isTerminating() bool { return !p.deletedAt.IsZero() }

// stays is true for a pod that goes down with its VM, and is not drained.
func (p *pod) stays() bool { return p.isDaemon() || p.isSkipped }

func (a *app) isDaemon() bool { return a.kind == daemonSet || a.kind == staticPod }

func (p *pod) start() {
	p.isStarted, p.hasRun, p.serves = true, true, true
	p.report(true)
}

func (p *pod) stop() {
	p.isStarted, p.serves = false, false
	p.starts++
}

func (p *pod) report(ready bool) {
	if p.looksReady != ready {
		p.looksReady, p.readyChangedAt = ready, time.Now()
	}
}

func (w *world) podsWhere(is func(*pod) bool) []*pod {
	var found []*pod
	for _, p := range w.pods {
		if is(p) {
			found = append(found, p)
		}
	}
	return found
}

func (w *world) podsOn(m *machine) []*pod {
	return w.podsWhere(func(p *pod) bool { return p.machine == m })
}

// podsOf leaves out those that are Terminating.
func (w *world) podsOf(a *app) []*pod {
	return w.podsWhere(func(p *pod) bool { return p.app == a && !p.isTerminating() })
}

func (w *world) deploy(a *app) *app {
	a.namespace, a.kind, a.startup = cmp.Or(a.namespace, "production"), cmp.Or(a.kind, replicaSet), cmp.Or(a.startup, 10*time.Second)
	w.logf("%s/%s is deployed: %s", a.namespace, a.name, a.traits())
	w.apps, w.changed = append(w.apps, a), true
	if a.kind == job || a.kind == barePod {
		w.addPod(a, nil)
	}
	w.react()
	return a
}

func (a *app) traits() string {
	return fmt.Sprintf("%s, %d replicas, minAvailable %d, ready in %s, %s", a.kind, a.replicas, a.minAvailable, a.startup, thatHold(map[string]bool{
		"pool=" + a.pool: a.pool != "", "opens-after-cordon": a.opensAfterCordon, "volume": a.hasVolume,
		"emptyDir": a.hasEmptyDir, "skipped": a.isSkipped, "stays-pending": a.staysPending,
	}))
}

func (w *world) addPod(a *app, m *machine) *pod {
	p := &pod{app: a, name: w.next(a.name + "-"), uid: w.newUID(), createdAt: time.Now(), readyChangedAt: time.Now(), machine: m}
	w.pods, w.changed = append(w.pods, p), true
	return p
}

func (a *app) allows(m *machine) bool { return a.pool == "" || a.pool == m.pool }

func (w *world) replacePods() {
	for _, a := range w.apps {
		switch a.kind {
		case replicaSet:
			for range a.replicas - count(w.pods, func(p *pod) bool { return p.app == a && !p.isTerminating() }) {
				w.addPod(a, nil)
			}
		case daemonSet:
			for _, m := range w.machines {
				if a.allows(m) && find(w.pods, func(p *pod) bool { return p.app == a && p.machine == m }) == nil {
					w.addPod(a, m)
				}
			}
		}
	}
}

func (w *world) fits(a *app, m *machine) bool {
	node := w.node(m)
	return a.allows(m) && !node.Spec.Unschedulable && len(node.Spec.Taints) == 0
}

func (w *world) schedulePods() {
	for _, p := range w.pods {
		if p.machine != nil {
			continue
		}
		load := func(m *machine) int {
			if m == p.home {
				return -1
			}
			return count(w.pods, func(other *pod) bool { return other.app == p.app && other.machine == m })
		}
		var best *machine
		for _, m := range w.machines {
			if w.fits(p.app, m) && (best == nil || load(m) < load(best)) {
				best = m
			}
		}
		if best == nil {
			continue
		}
		p.machine = best
		w.logf("%s is scheduled to %s", p, best)
		if p.hasVolume {
			w.put(attachments, &storagev1.VolumeAttachment{
				ObjectMeta: metav1.ObjectMeta{Name: p.name},
				Spec: storagev1.VolumeAttachmentSpec{
					Attacher: "disk.example.com", NodeName: best.name, Source: storagev1.VolumeAttachmentSource{PersistentVolumeName: new(volumeOf(p.name))},
				},
				Status: storagev1.VolumeAttachmentStatus{Attached: true},
			})
		}
	}
}

func volumeOf(claim string) string { return "pv-" + claim }

// runPods is the kubelets' part, and that of the garbage collector under the out-of-service taint.
func (w *world) runPods() {
	for _, p := range w.pods {
		m := p.machine
		switch {
		case m == nil:
		case !m.isUp:
			if !p.isDaemon() && !p.isEnding && !p.hasFinalizer && hasTaint(w.node(m), corev1.TaintNodeOutOfService) {
				w.terminate(p)
				w.endPod(p, 20*time.Second)
			}
		case p.isTerminating():
			if !p.isEnding && !p.hasFinalizer {
				w.endPod(p, w.dice.seconds(2, 25))
			}
		case !p.isStarted && !p.staysPending && (!p.isDaemon() || m.broken != brokenDaemons):
			p.isStarted = true
			starts := p.starts
			w.after(p.startup, func() {
				if p.starts == starts {
					p.start()
				}
			})
		}
	}
}

func (w *world) terminate(p *pod) {
	if !p.isTerminating() {
		p.deletedAt, w.changed = time.Now(), true
		p.stop()
		p.report(false)
	}
}

func (w *world) endPod(p *pod, after time.Duration) {
	p.isEnding = true
	w.after(after, func() { w.removePod(p) })
}

func (w *world) removePod(p *pod) {
	w.pods, w.changed = without(w.pods, p), true
	if p.hasVolume {
		w.after(w.dice.seconds(5, 30), func() { w.remove(attachments, p.name) })
	}
}

// evictByTaint ends the pods' 5 minutes of tolerating an unreachable Node.
func (w *world) evictByTaint(m *machine) {
	for _, p := range w.podsOn(m) {
		if !p.isDaemon() {
			w.terminate(p)
		}
	}
}

// budget returns how many of an app's pods are healthy, and how many must be.
func (w *world) budget(a *app) (healthy, wanted int) {
	pods := w.podsOf(a)
	wanted = a.minAvailable
	isSwitchedOver := func(p *pod) bool {
		return p.machine != nil && w.node(p.machine).Spec.Unschedulable && time.Since(p.machine.cordonedAt) > 10*time.Second
	}
	if a.opensAfterCordon && slices.ContainsFunc(pods, isSwitchedOver) {
		wanted--
	}
	return count(pods, func(p *pod) bool { return p.looksReady }), wanted
}

func (w *world) budgetRefuses(p *pod) bool {
	healthy, wanted := w.budget(p.app)
	if p.minAvailable == 0 || p.isTerminating() || !p.hasRun {
		return false
	}
	return healthy < wanted || healthy == wanted && p.looksReady
}

func (w *world) podOf(call apiCall) *pod {
	return find(w.pods, func(p *pod) bool { return p.name == call.name && p.namespace == call.namespace })
}

func (w *world) evict(call apiCall) error {
	p := w.podOf(call)
	if p == nil {
		return call.notFound()
	}
	if w.budgetRefuses(p) {
		healthy, wanted := w.budget(p.app)
		err := apierrors.NewTooManyRequests("Cannot evict pod as it would violate the pod's disruption budget.", 0)
		err.ErrStatus.Details.Causes = []metav1.StatusCause{{
			Type: policyv1.DisruptionBudgetCause, Message: fmt.Sprintf("The disruption budget %s needs %d healthy pods and has %d currently", p.app.name, wanted, healthy),
		}}
		w.refusedPods[p] = true
		return err
	}
	if !call.query.Has("dryRun") {
		w.checkEviction(p, "evicts")
		w.terminate(p)
	}
	return nil
}

func (w *world) deletePod(call apiCall) error {
	p := w.podOf(call)
	if p == nil {
		return call.notFound()
	}
	w.checkDeletion(p)
	w.terminate(p)
	return nil
}

func byKey(a, b object) int { return cmp.Compare(keyOf(a), keyOf(b)) }

func (w *world) renderPods(node string) []object {
	var rendered []object
	for _, p := range w.pods {
		if node == "" || p.machine != nil && p.machine.name == node {
			rendered = append(rendered, p.render())
		}
	}
	slices.SortFunc(rendered, byKey)
	return rendered
}

func (p *pod) render() *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{
		Name: p.name, Namespace: p.namespace, UID: p.uid, CreationTimestamp: metav1.NewTime(p.createdAt), Labels: map[string]string{"app": p.app.name},
	}}
	if p.kind != barePod {
		version := map[string]string{replicaSet: "apps/v1", daemonSet: "apps/v1", job: "batch/v1", staticPod: "v1"}[p.kind]
		pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: version, Kind: p.kind, Name: p.app.name, UID: types.UID(p.app.name), Controller: new(true)}}
	}
	if p.kind == staticPod {
		annotate(pod, corev1.MirrorPodAnnotationKey, "hash")
	}
	if p.isDaemon() {
		pod.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
	}
	if p.isSkipped {
		pod.Labels["drain"] = "skip"
	}
	if p.hasVolume {
		source := corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: p.name}}
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: "data", VolumeSource: source})
	}
	if p.hasEmptyDir {
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: "scratch", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}})
	}
	if p.isTerminating() {
		pod.DeletionTimestamp, pod.DeletionGracePeriodSeconds = new(metav1.NewTime(p.deletedAt.Add(gracePeriod))), new(int64(gracePeriod.Seconds()))
	}
	if p.hasFinalizer {
		pod.Finalizers = []string{"example.com/stuck"}
	}
	pod.Status = p.status()
	if p.machine != nil {
		pod.Spec.NodeName = p.machine.name
	}
	return pod
}

func (p *pod) status() corev1.PodStatus {
	if p.machine == nil {
		unscheduled := corev1.PodCondition{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable}
		return corev1.PodStatus{Phase: corev1.PodPending, Conditions: []corev1.PodCondition{unscheduled}}
	}
	status := corev1.PodStatus{Phase: corev1.PodPending, Conditions: []corev1.PodCondition{
		{Type: corev1.PodReady, Status: corev1.ConditionFalse, LastTransitionTime: metav1.NewTime(p.readyChangedAt)},
		{Type: corev1.PodScheduled, Status: corev1.ConditionTrue},
	}}
	if p.hasRun {
		status.Phase = corev1.PodRunning
	}
	if p.looksReady {
		status.Conditions[0].Status = corev1.ConditionTrue
	}
	return status
}

func (w *world) renderBudgets() []object {
	var rendered []object
	for _, a := range w.apps {
		if a.minAvailable == 0 {
			continue
		}
		healthy, wanted := w.budget(a)
		generation := int64(1 + a.budgetVersion)
		rendered = append(rendered, &policyv1.PodDisruptionBudget{
			ObjectMeta: metav1.ObjectMeta{Name: a.name, Namespace: a.namespace, UID: types.UID(a.name), Generation: generation},
			Spec: policyv1.PodDisruptionBudgetSpec{
				MinAvailable: new(intstr.FromInt(wanted)), Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": a.name}},
			},
			Status: policyv1.PodDisruptionBudgetStatus{
				ObservedGeneration: generation, ExpectedPods: int32(a.replicas),
				CurrentHealthy: int32(healthy), DesiredHealthy: int32(wanted), DisruptionsAllowed: int32(max(healthy-wanted, 0)),
			},
		})
	}
	slices.SortFunc(rendered, byKey)
	return rendered
}

func (w *world) renderDaemonSet(a *app) *appsv1.DaemonSet {
	return &appsv1.DaemonSet{
		ObjectMeta: metav1.ObjectMeta{Name: a.name, Namespace: a.namespace, UID: types.UID(a.name)},
		Status:     appsv1.DaemonSetStatus{DesiredNumberScheduled: int32(count(w.machines, a.allows)), CurrentNumberScheduled: int32(len(w.podsOf(a)))},
	}
}
