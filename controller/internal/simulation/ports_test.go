package simulation

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/yc-node/yc-node/controller/internal/cloud"
	"github.com/yc-node/yc-node/internal/kube"
	"github.com/yc-node/yc-node/pkg/inventory"
)

var (
	background = context.Background()
	errDown    = errors.New("down")
)

type faults struct {
	listingFails, cloudFails, apiFails bool
	roleIsMissing, restartsFail        bool
	// At the write that writesToFault counts down to, the leader dies or the reply is lost.
	writesToFault            int
	faultLands, faultIsDeath bool
	dead                     bool
}

func (w *world) fails(fault bool) error {
	if fault || w.faults.dead {
		return errDown
	}
	return nil
}

func (w *world) write(fault bool, do func() error) error {
	if err := w.fails(fault); err != nil {
		return err
	}
	w.faults.writesToFault--
	if w.faults.writesToFault != 0 {
		return do()
	}
	if w.faults.faultLands {
		_ = do()
	}
	w.faults.dead = w.faults.faultIsDeath
	return errDown
}

func (w *world) find(nameOrID string) *machine {
	for _, m := range w.machines {
		if m.node.Name == nameOrID || m.vm.ID == nameOrID {
			return m
		}
	}
	return nil
}

func (w *world) Paused(context.Context) (bool, error) { return w.paused, w.fails(w.faults.apiFails) }

func (w *world) Node(_ context.Context, name string) (*corev1.Node, error) {
	m := w.find(name)
	if err := w.fails(w.faults.apiFails); err != nil || m == nil {
		return nil, err
	}
	return m.node, nil
}

func (w *world) LeaseRenewedAt(_ context.Context, name string) (time.Time, error) {
	return cmp.Or(w.find(name).silentSince, w.now), w.fails(w.faults.apiFails)
}

func (w *world) PatchNode(_ context.Context, on *corev1.Node, patch kube.NodePatch) error {
	return w.write(w.faults.apiFails, func() error {
		m := w.find(on.Name)
		if m.node.ResourceVersion != on.ResourceVersion {
			return apierrors.NewConflict(corev1.Resource("nodes"), on.Name, errDown)
		}
		w.checkPatch(m, patch)
		merge := func(into map[string]string, from map[string]*string) {
			for key, value := range from {
				delete(into, key)
				if value != nil {
					into[key] = *value
				}
			}
		}
		w.edit(m, func(node *corev1.Node) {
			merge(node.Labels, patch.Labels)
			merge(node.Annotations, patch.Annotations)
			node.Spec.Unschedulable = ptr.Deref(patch.Unschedulable, node.Spec.Unschedulable)
		})
		return nil
	})
}

func (w *world) Pods(_ context.Context, name string) (pods []corev1.Pod, _ error) {
	for _, p := range w.find(name).pods {
		pods = append(pods, p.Pod)
	}
	return pods, w.fails(w.faults.apiFails)
}

func (w *world) pod(object *corev1.Pod) (*machine, *pod) {
	m := w.find(object.Spec.NodeName)
	return m, m.pods[slices.IndexFunc(m.pods, func(p *pod) bool { return p.Name == object.Name })]
}

func (w *world) TryEviction(_ context.Context, object *corev1.Pod) error {
	if _, p := w.pod(object); p.budget {
		refusal := apierrors.NewTooManyRequests("the budget", 0)
		refusal.ErrStatus.Details.Causes = []metav1.StatusCause{{Type: policyv1.DisruptionBudgetCause}}
		return refusal
	}
	return w.fails(w.faults.apiFails)
}

func (w *world) Evict(ctx context.Context, object *corev1.Pod) error {
	if err := w.TryEviction(ctx, object); err != nil {
		return err
	}
	return w.write(false, func() error { return w.endPod(object) })
}

func (w *world) DeletePod(_ context.Context, object *corev1.Pod) error {
	return w.write(w.faults.apiFails, func() error {
		m, p := w.pod(object)
		w.require(w.rules.ProtectedNamespaces != nil && p.Namespace == "test" && p.budget, m, "a pod was deleted that is protected, or could be evicted")
		return w.endPod(object)
	})
}

func (w *world) endPod(object *corev1.Pod) error {
	m, p := w.pod(object)
	w.require(m.node.Spec.Unschedulable && !p.mustStay && !w.paused, m, "a pod was moved that must stay, or with no cordon, or in a pause")
	p.DeletionTimestamp, p.endsAt = new(metav1.NewTime(w.now)), w.now.Add(5*time.Second)
	return nil
}

func (w *world) NamespaceLabels(_ context.Context, name string) (map[string]string, error) {
	return map[string]string{"tier": name}, w.fails(w.faults.apiFails)
}

func (w *world) VolumesToDetach(_ context.Context, node *corev1.Node, _ []*corev1.Pod) ([]string, error) {
	if w.now.Before(w.find(node.Name).detachesAt) {
		return []string{"volume"}, nil
	}
	return nil, w.fails(w.faults.apiFails)
}

func (w *world) LoadRecord(context.Context) (string, string, error) {
	return w.record, w.version, w.fails(w.faults.apiFails)
}

func (w *world) SaveRecord(_ context.Context, text, version string) (string, error) {
	err := w.write(w.faults.apiFails, func() error {
		if version != w.version {
			return errDown
		}
		w.checkRecord(text)
		w.record, w.version = text, w.next("")
		return nil
	})
	return w.version, err
}

func (w *world) GroupMembers(context.Context, string) (map[string]string, error) {
	members := map[string]string{}
	for _, m := range w.machines {
		if m.inGroup {
			members[m.vm.ID] = "group"
		}
	}
	if err := w.fails(w.faults.cloudFails); err != nil {
		return nil, err
	}
	return members, nil
}

func (w *world) VM(_ context.Context, id string) (cloud.VM, error) {
	return w.find(id).vm, w.fails(w.faults.cloudFails)
}

func (w *world) PowerOperations(_ context.Context, id string) (listed []cloud.Operation, _ error) {
	if err := w.fails(w.faults.cloudFails); err != nil {
		return nil, err
	}
	for _, o := range w.find(id).operations {
		listed = append(listed, o.Operation)
	}
	return listed, nil
}

func (w *world) Operation(_ context.Context, id, _ string) (cloud.Operation, error) {
	for _, m := range w.machines {
		for _, o := range m.operations {
			if o.ID == id && w.fails(w.faults.cloudFails) == nil {
				return o.Operation, nil
			}
		}
	}
	return cloud.Operation{}, errDown
}

// power is the cloud's part of a start or a restart: the role, the key and the VM's status.
func (w *world) power(id, key string, from inventory.Status, begin func(*machine) *operation) (made cloud.Operation, _ error) {
	err := w.write(w.faults.cloudFails, func() error {
		m := w.find(id)
		repeated := slices.IndexFunc(m.operations, func(o *operation) bool { return o.key == key })
		switch {
		case w.faults.roleIsMissing:
			return &cloud.RefusalError{Code: codes.PermissionDenied}
		case repeated >= 0:
			made = m.operations[repeated].Operation
		case m.vm.Status != from:
			return &cloud.RefusalError{Code: codes.FailedPrecondition}
		default:
			made = begin(m).Operation
		}
		return nil
	})
	return made, err
}

func (w *world) Restart(_ context.Context, id, key string) (cloud.Operation, error) {
	return w.power(id, key, inventory.Running, func(m *machine) *operation {
		w.checkRestart(m)
		o := w.operate(m, cloud.Restart, key, 10*time.Second)
		if w.faults.restartsFail {
			o.fails = &cloud.RefusalError{Code: codes.Internal}
			return o
		}
		w.countRestart(m)
		m.vm.Status, m.silentSince = "RESTARTING", time.Time{}
		w.kubeletGoesDown(m)
		return o
	})
}

func (w *world) Start(_ context.Context, id, key string) (cloud.Operation, error) {
	return w.power(id, key, inventory.Stopped, func(m *machine) *operation {
		w.checkStart(m)
		o := w.operate(m, cloud.Start, key, 15*time.Second)
		m.vm.Status = inventory.Provisioning
		if w.capacity == 0 {
			o.fails = &cloud.RefusalError{Code: codes.ResourceExhausted, Message: "Not enough resources"}
		} else {
			w.capacity--
			w.totals.starts++
		}
		return o
	})
}
