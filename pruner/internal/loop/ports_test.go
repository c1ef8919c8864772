package loop_test

import (
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/yc-node/yc-node/internal/listing"
	"github.com/yc-node/yc-node/pkg/inventory"
	"github.com/yc-node/yc-node/pruner/internal/verdict"
)

var (
	background = context.Background()
	errDown    = errors.New("down")
)

// listingFault is how one folder's listings go wrong.
type listingFault struct {
	// hide is how many VMs are left out, and fail whether the listing says so.
	hide int
	fail bool
	// late, where not nil, is the old listing that is served.
	late []inventory.VM
}

type faults struct {
	listings                   map[string]listingFault
	lookupsFail, lookupsDeny   bool
	leasesFail, pauseFails     bool
	writesFail, repliesGetLost bool
	watchStuck                 bool
	journalFails               bool
	latency, apiLatency        time.Duration
	// inLookup and beforeWrite happen once, to the Node that is due.
	inLookup, beforeWrite func(*node)
}

func (w *world) cloudCall() {
	w.calls++
	w.pass(w.faults.latency)
}

func (w *world) listed(folder string) ([]inventory.VM, error) {
	fault := w.faults.listings[folder]
	vms := slices.Clone(fault.late)
	for _, vm := range w.vms {
		if fault.late == nil && vm.FolderID == folder {
			vms = append(vms, *vm)
		}
	}
	vms = vms[min(fault.hide, len(vms)):]
	if fault.fail {
		return vms, errDown
	}
	return vms, nil
}

func (w *world) List(_ context.Context, folder string) ([]inventory.VM, error) {
	w.cloudCall()
	vms, err := w.listed(folder)
	if w.assessing {
		w.term.relisted[folder] = relisting{w.now, vms, err}
	} else {
		w.sawListing(listing.Folder{ID: folder, VMs: vms, Err: err})
	}
	return vms, err
}

func (w *world) Get(_ context.Context, id string) (inventory.VM, error) {
	return w.lookUp(id, func(vm *inventory.VM) bool { return vm.ID == id })
}

func (w *world) Named(_ context.Context, folder, name string) (inventory.VM, error) {
	return w.lookUp(folder+"/"+name, func(vm *inventory.VM) bool { return vm.FolderID == folder && vm.Name == name })
}

func (w *world) lookUp(key string, match func(*inventory.VM) bool) (vm inventory.VM, err error) {
	w.cloudCall()
	if i := slices.IndexFunc(w.nodes, func(n *node) bool { return n.lookupKey() == key }); i >= 0 {
		once(&w.faults.inLookup, w.nodes[i])
	}
	switch i := slices.IndexFunc(w.vms, match); {
	case w.faults.lookupsFail:
		err = errDown
	case i < 0 || w.faults.lookupsDeny:
		err = inventory.ErrNotFound
	default:
		vm = *w.vms[i]
	}
	w.term.lookups[key] = lookup{w.now, vm, err}
	return vm, err
}

func once(hook *func(*node), n *node) {
	if do := *hook; do != nil {
		*hook = nil
		do(n)
	}
}

func (w *world) Nodes() []*verdict.Node {
	w.assessing = true
	nodes := make([]*verdict.Node, len(w.nodes))
	for i, n := range w.nodes {
		nodes[i] = n.cached
	}
	return nodes
}

func (w *world) Node(name string) *verdict.Node {
	if n := w.find(name); n != nil {
		return n.cached
	}
	return nil
}

func (w *world) Refresh(_ context.Context, name string) error {
	if n := w.find(name); n != nil {
		n.cached = verdict.NodeOf(&n.object)
	}
	return nil
}

func (w *world) Renewal(_ context.Context, name string) (verdict.Renewal, error) {
	w.pass(w.faults.apiLatency)
	n := w.find(name)
	switch {
	case n == nil:
		return verdict.Renewal{}, nil
	case w.faults.leasesFail:
		w.term.leaseFailed[n] = w.now
		return verdict.Renewal{}, errDown
	case n.noLease:
		return verdict.Renewal{}, nil
	}
	return verdict.Renewal{Exists: true, At: n.renewed}, nil
}

func (w *world) Paused(context.Context) (bool, error) {
	if w.faults.pauseFails {
		return false, errDown
	}
	return w.paused, nil
}

// write is the API server's part: the preconditions, and then the change.
func (w *world) write(on *verdict.Node, change func(*node)) error {
	w.pass(w.faults.apiLatency)
	if n := w.find(on.Name); n != nil {
		once(&w.faults.beforeWrite, n)
	}
	switch n := w.find(on.Name); {
	case w.faults.writesFail:
		return errDown
	case n == nil:
		return apierrors.NewNotFound(corev1.Resource("nodes"), on.Name)
	case n.object.UID != on.UID || n.object.ResourceVersion != on.ResourceVersion:
		return apierrors.NewConflict(corev1.Resource("nodes"), on.Name, errors.New("changed"))
	default:
		change(n)
	}
	if w.faults.repliesGetLost {
		return errDown
	}
	return nil
}

func (w *world) Delete(_ context.Context, on *verdict.Node) error {
	return w.write(on, func(n *node) {
		w.checkDeletion(n)
		w.remove(on.Name)
		w.deleted = append(w.deleted, n)
	})
}

func (w *world) SetTaints(_ context.Context, on *verdict.Node, taints []corev1.Taint) error {
	return w.write(on, func(n *node) {
		w.checkTaints(n, taints)
		n.object.Spec.Taints = taints
		w.changed(n)
		n.cached = verdict.NodeOf(&n.object)
	})
}

func (w *world) SetLabels(context.Context, *verdict.Node, map[string]string) error {
	w.t.Fatalf("a step wrote labels, which could delay a verdict")
	return nil
}

func (w *world) Inherited() string     { return w.journal }
func (w *world) SaveLater(text string) { w.unsaved = text }

func (w *world) Save(_ context.Context, text string) error {
	if w.faults.journalFails {
		return errDown
	}
	w.journal, w.unsaved = text, text
	return nil
}
