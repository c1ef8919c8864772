package loop_test

import (
	"errors"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/yc-node/yc-node/pkg/inventory"
	"github.com/yc-node/yc-node/pkg/keys"
	"github.com/yc-node/yc-node/pruner/internal/verdict"
)

// term is what the world has shown the present leader. The checks here restate the
// rules from that, and from the truth, with none of the verdict package's logic.
type term struct {
	listings []verdict.Listing
	// believed says of each Node whether the last listings could convict it, and
	// since is the start of its unbroken run of "missing" or "stopped".
	believed    map[*node]bool
	since       map[*node]spell
	lookups     map[string]lookup
	leaseFailed map[*node]time.Time
	acted       map[string][]time.Time
	mostNodes   int
}

type spell struct {
	state string
	from  time.Time
}

type lookup struct {
	at  time.Time
	vm  inventory.VM
	err error
}

func newTerm() term {
	return term{
		believed: map[*node]bool{}, since: map[*node]spell{}, lookups: map[string]lookup{},
		leaseFailed: map[*node]time.Time{}, acted: map[string][]time.Time{},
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

// shown returns the Node's VM as the last listings have it.
func (w *world) shown(n *node) *inventory.VM {
	folder, name := n.namedAs()
	for _, listing := range slices.Backward(w.term.listings) {
		for i, vm := range listing.VMs {
			if n.knownByID() && vm.ID == n.vm.ID || !n.knownByID() && vm.FolderID == folder && vm.Name == name {
				return &listing.VMs[i]
			}
		}
	}
	return nil
}

func (w *world) sawListing(listing verdict.Listing) {
	if listing.Folder == w.folders[0] {
		w.term.listings = nil
	}
	if w.term.listings = append(w.term.listings, listing); len(w.term.listings) < len(w.folders) {
		return
	}
	w.term.mostNodes = max(w.term.mostNodes, len(w.nodes))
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
		believed := n.folder() != "" || witnesses > 0
		for _, l := range w.term.listings {
			if n.folder() == "" || n.folder() == l.Folder {
				believed = believed && l.Err == nil && (len(l.VMs) > 0 || w.rules.TrustEmptyFolder) && votes[l.Folder] >= 0
			}
		}
		// Ready Nodes that record no folder, and are in no listing, cast doubt on all.
		w.term.believed[n] = believed && votes[""] == 0
		state := "missing"
		if vm := w.shown(n); vm != nil {
			state = string(vm.Status)
		}
		if !believed || witnesses+votes[""] < 0 {
			delete(w.term.since, n)
		} else if w.term.since[n].state != state {
			w.term.since[n] = spell{state, w.now}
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
	return w.ours(n) && !protected && !n.tainted(keys.TaintUninitialized)
}

// checkEvidence holds what a deletion and an out-of-service taint both need.
func (w *world) checkEvidence(n *node, state string, wait time.Duration) {
	w.require(w.unprotected(n), n, "it is not ours, or is protected")
	w.require(w.now.Sub(n.object.CreationTimestamp.Time) >= w.rules.MinNodeAge, n, "it is too young")
	run := w.term.since[n]
	w.require(run.state == state && w.now.Sub(run.from) >= wait, n, "believable listings have not shown it "+state+" for long enough")
	w.require(!n.alive, n, "its kubelet heartbeats")
	w.require(n.noLease || w.now.Sub(n.lastSign) >= wait, n, "its kubelet has not been silent for long enough")
	w.require(!n.noLease || n.ready().Status != corev1.ConditionTrue, n, "it has no Lease, and is Ready")
	w.require(w.now.Sub(w.term.leaseFailed[n]) >= wait, n, "its Lease could not be read during the wait")
	w.require(!w.paused && !w.faults.pauseFails, n, "pruning is, or may be, paused")

	recent := slices.DeleteFunc(w.term.acted[state], func(at time.Time) bool { return w.now.Sub(at) >= time.Minute })
	limit := max(10, w.term.mostNodes/10)
	if w.rules.MaxDeletions != nil {
		limit = *w.rules.MaxDeletions
	}
	w.require(len(recent) < limit, n, "the budget is spent")
	w.term.acted[state] = append(recent, w.now)
}

func (w *world) checkDeletion(n *node) {
	w.checkEvidence(n, "missing", w.rules.GracePeriod)
	last := w.term.lookups[n.lookupKey()]
	w.require(errors.Is(last.err, inventory.ErrNotFound) && w.now.Sub(last.at) <= 10*time.Second, n, "no lookup has just said NotFound")
	// The one exception: a name cannot follow a VM that was renamed or moved.
	findable := n.knownByID() || n.lookupKey() == n.vm.FolderID+"/"+n.vm.Name
	w.require(!slices.Contains(w.vms, n.vm) || w.faults.lookupsDeny || !findable, n, "its VM exists, and a lookup can see it")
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
		w.require(n.ready().Status == corev1.ConditionTrue && !after.tainted(keys.TaintOutOfService) &&
			after.tainted(keys.TaintShutdown) == n.tainted(keys.TaintShutdown), n, "no listing shows its VM")
		return
	}
	switch had, has := n.tainted(keys.TaintShutdown), after.tainted(keys.TaintShutdown); {
	case has && !had:
		w.require(slices.Contains([]inventory.Status{"STOPPING", "STOPPED", "CRASHED", "DELETING"}, vm.Status), n, "its VM is not shut down")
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
		return !w.unprotected(n) || n.alive || !w.term.believed[n] || w.shown(n) != nil || n.knownByID() && slices.Contains(w.vms, n.vm)
	})
}
