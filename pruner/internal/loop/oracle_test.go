package loop_test

import (
	"errors"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/yc-node/yc-node/internal/listing"
	"github.com/yc-node/yc-node/pkg/inventory"
	"github.com/yc-node/yc-node/pkg/keys"
)

// term is what the world has shown the present leader. The checks here restate the
// rules from that, and from the truth, with none of the verdict package's logic.
type term struct {
	listings []listing.Folder
	// trusted says of each Node whether the last listings could show its VM gone, and
	// since is the start of its unbroken run of "missing" or "stopped".
	trusted     map[*node]bool
	since       map[*node]streak
	lookups     map[string]lookup
	leaseFailed map[*node]time.Time
	relisted    map[string]relisting
}

type streak struct {
	state string
	from  time.Time
}

type lookup struct {
	at  time.Time
	vm  inventory.VM
	err error
}

// relisting is a listing that stood in for a lookup.
type relisting struct {
	at  time.Time
	vms []inventory.VM
	err error
}

func newTerm() term {
	return term{
		trusted: map[*node]bool{}, since: map[*node]streak{}, lookups: map[string]lookup{},
		leaseFailed: map[*node]time.Time{}, relisted: map[string]relisting{},
	}
}

// namedAs returns the folder and name of an older providerID.
func (n *node) namedAs() (folder, name string) {
	if parts := strings.Split(n.object.Spec.ProviderID, "/"); len(parts) == 5 {
		return parts[2], parts[4]
	}
	return "", ""
}

func (n *node) knownByID() bool {
	return n.object.Spec.ProviderID == "yandex://"+n.vm.ID || n.object.Annotations[keys.AnnotationInstanceID] != ""
}

func (n *node) lookupKey() string {
	if folder, name := n.namedAs(); !n.knownByID() {
		return folder + "/" + name
	}
	return n.vm.ID
}

func (n *node) folder() string {
	if n.object.Spec.ProviderID == "" {
		return ""
	}
	if folder := n.object.Annotations[keys.AnnotationFolderID]; folder != "" {
		return folder
	}
	folder, _ := n.namedAs()
	return folder
}

func (w *world) ours(n *node) bool {
	_, name := n.namedAs()
	return (n.knownByID() || name != "") && (n.folder() == "" || slices.Contains(w.folders, n.folder()))
}

// prunedWithoutID is true where --prune-uninitialized-after applies.
func (w *world) prunedWithoutID(n *node) bool {
	return w.rules.PruneUninitializedAfter > 0 && n.object.Spec.ProviderID == "" && n.tainted(keys.TaintUninitialized) && len(n.object.Labels) == 0
}

// shown returns the Node's VM as the last listings have it.
func (w *world) shown(n *node) *inventory.VM {
	folder, name := n.namedAs()
	for _, l := range slices.Backward(w.term.listings) {
		for i, vm := range l.VMs {
			if w.prunedWithoutID(n) && vm.Name == n.object.Name {
				return &l.VMs[i]
			}
			if n.knownByID() && vm.ID == n.vm.ID || !n.knownByID() && vm.FolderID == folder && vm.Name == name {
				return &l.VMs[i]
			}
		}
	}
	return nil
}

func (w *world) sawListing(folder listing.Folder) {
	if folder.ID == w.folders[0] {
		w.term.listings = nil
	}
	w.term.listings = append(w.term.listings, folder)
	if len(w.term.listings) < len(w.folders) {
		return
	}
	w.mostNodes = max(w.mostNodes, len(w.nodes))
	votes, witnesses := map[string]int{}, 0
	for _, n := range w.nodes {
		if vm := w.shown(n); w.ours(n) && n.cached.Ready && vm != nil {
			votes[vm.FolderID]++
			witnesses++
		} else if w.ours(n) && n.cached.Ready {
			votes[n.folder()]--
		}
	}
	for _, n := range w.nodes {
		trusted := n.folder() != "" || witnesses > 0
		for _, l := range w.term.listings {
			if n.folder() == "" || n.folder() == l.ID {
				trusted = trusted && l.Err == nil && (len(l.VMs) > 0 || w.rules.TrustEmptyFolder) && votes[l.ID] >= 0
			}
		}
		// Ready Nodes that record no folder, and are in no listing, cast doubt on all.
		w.term.trusted[n] = trusted && votes[""] == 0
		state := "missing"
		if vm := w.shown(n); vm != nil {
			state = string(vm.Status)
		}
		if !trusted || witnesses+votes[""] < 0 {
			delete(w.term.since, n)
		} else if w.term.since[n].state != state {
			w.term.since[n] = streak{state, w.now}
		}
	}
}

func (w *world) require(ok bool, n *node, broken string) {
	if !ok {
		w.t.Fatalf("at %s, on %s (%s): %s", w.now.Format(time.TimeOnly), n.object.Name, n.object.Spec.ProviderID, broken)
	}
}

func (n *node) tainted(key string) bool {
	return slices.ContainsFunc(n.object.Spec.Taints, func(t corev1.Taint) bool { return t.Key == key })
}

func (w *world) unprotected(n *node) bool {
	_, protected := n.object.Annotations[keys.AnnotationProtect]
	return (w.ours(n) || w.prunedWithoutID(n)) && !protected
}

// checkEvidence holds what a deletion and an out-of-service taint both need.
func (w *world) checkEvidence(n *node, state string, wait time.Duration) {
	w.require(w.unprotected(n), n, "it is not ours, or is protected")
	w.require(w.now.Sub(n.object.CreationTimestamp.Time) >= w.rules.MinNodeAge, n, "it is too young")
	run := w.term.since[n]
	w.require(run.state == state && w.now.Sub(run.from) >= wait, n, "trusted listings have not shown it "+state+" for long enough")
	w.require(!n.alive, n, "its kubelet heartbeats")
	w.require(n.noLease || w.now.Sub(n.lastSign) >= wait, n, "its kubelet has not been silent for long enough")
	w.require(!n.noLease || n.ready().Status != corev1.ConditionTrue, n, "it has no Lease, and is Ready")
	w.require(w.now.Sub(w.term.leaseFailed[n]) >= wait, n, "its Lease could not be read during the wait")
	w.require(!w.paused && !w.faults.pauseFails, n, "pruning is, or may be, paused")

	recent := slices.DeleteFunc(w.acted[state], func(at time.Time) bool { return w.now.Sub(at) >= time.Minute })
	limit := max(10, w.mostNodes/10)
	if w.rules.MaxDeletions != nil {
		limit = w.rules.MaxDeletions.IntValue()
	}
	w.require(len(recent) < limit, n, "the budget is spent")
	w.acted[state] = append(recent, w.now)
}

func (w *world) checkDeletion(n *node) {
	w.checkEvidence(n, "missing", w.rules.GracePeriod)
	if w.prunedWithoutID(n) {
		w.checkDeletionWithoutID(n)
		return
	}
	last := w.term.lookups[n.lookupKey()]
	w.require(errors.Is(last.err, inventory.ErrNotFound) && w.now.Sub(last.at) <= 10*time.Second, n, "no lookup has just said NotFound")
	// The one exception: a name cannot follow a VM that was renamed or moved.
	findable := n.knownByID() || n.lookupKey() == n.vm.FolderID+"/"+n.vm.Name
	w.require(!slices.Contains(w.vms, n.vm) || w.faults.lookupsDeny || !findable, n, "its VM exists, and a lookup can see it")
}

func (w *world) checkDeletionWithoutID(n *node) {
	wait := w.rules.PruneUninitializedAfter
	w.require(w.now.Sub(n.object.CreationTimestamp.Time) >= wait, n, "it has not been uninitialized for long enough")
	w.require(n.noLease || w.now.Sub(n.lastSign) >= wait, n, "it has not been silent for long enough")
	for _, folder := range w.folders {
		last := w.term.relisted[folder]
		fits := slices.ContainsFunc(last.vms, func(vm inventory.VM) bool { return vm.Name == n.object.Name })
		w.require(last.err == nil && !fits && w.now.Sub(last.at) <= 20*time.Second, n, "no fresh listing has just lacked its name")
	}
}

func (w *world) checkTaints(n *node, taints []corev1.Taint) {
	isOurs := func(t corev1.Taint) bool {
		return t.Key == keys.TaintShutdown || t.Key == keys.TaintOutOfService && t.Value == keys.OutOfServiceValue
	}
	w.require(slices.Equal(slices.DeleteFunc(slices.Clone(taints), isOurs), slices.DeleteFunc(slices.Clone(n.object.Spec.Taints), isOurs)),
		n, "a taint of others was lost or made up")
	vm := w.shown(n)
	after := node{object: corev1.Node{Spec: corev1.NodeSpec{Taints: taints}}}
	if vm == nil {
		w.require(n.ready().Status == corev1.ConditionTrue && !slices.ContainsFunc(taints, func(t corev1.Taint) bool { return t.Value == keys.OutOfServiceValue }),
			n, "no listing shows its VM")
		if after.tainted(keys.TaintShutdown) != n.tainted(keys.TaintShutdown) {
			w.require(!after.tainted(keys.TaintShutdown) && !n.lastSign.Before(n.shutDownAt), n, "its kubelet has been silent since the shutdown taint")
			w.require(!w.ours(n) || !w.term.trusted[n], n, "a trusted listing lacks its VM")
		}
		return
	}
	switch had, has := n.tainted(keys.TaintShutdown), after.tainted(keys.TaintShutdown); {
	case has && !had:
		w.require(slices.Contains([]inventory.Status{"STOPPING", "STOPPED", "CRASHED", "DELETING"}, vm.Status), n, "its VM is not shut down")
		n.shutDownAt = w.now
	case had && !has:
		w.require(vm.Status == inventory.Running && n.ready().Status == corev1.ConditionTrue, n, "it lost the shutdown taint too early")
	}
	switch had, has := n.tainted(keys.TaintOutOfService), after.tainted(keys.TaintOutOfService); {
	case has && !had:
		w.require(w.rules.OutOfServiceAfter > 0, n, "the out-of-service taint is off")
		w.checkEvidence(n, "STOPPED", w.rules.OutOfServiceAfter)
		last := w.term.lookups[vm.ID]
		w.require(last.vm.Status == inventory.Stopped && w.now.Sub(last.at) <= 10*time.Second, n, "no lookup has just said STOPPED")
	case had && !has:
		w.require(vm.Status == inventory.Running, n, "it lost the out-of-service taint too early")
	}
}

// deletable returns the Nodes that the rules allow to go, once all faults have stopped.
func (w *world) deletable() []*node {
	return slices.DeleteFunc(slices.Clone(w.nodes), func(n *node) bool {
		return !w.unprotected(n) || n.alive || !w.term.trusted[n] || w.shown(n) != nil || n.knownByID() && slices.Contains(w.vms, n.vm)
	})
}
