package verdict

import (
	"errors"
	"fmt"
	"time"

	"github.com/yc-node/yc-node/internal/listing"
	"github.com/yc-node/yc-node/internal/noderole"
	"github.com/yc-node/yc-node/pkg/inventory"
	"github.com/yc-node/yc-node/pkg/keys"
	"github.com/yc-node/yc-node/pkg/providerid"
)

// prunesWithoutID reports whether --prune-uninitialized-after applies to a Node.
// Such a Node names no VM, so it is matched to the VMs by its names and addresses.
func (r Rules) prunesWithoutID(node *Node) bool {
	return r.PruneUninitializedAfter > 0 && node.Host != nil && node.hasTaint(keys.TaintUninitialized) &&
		!node.ControlPlane && !node.Excluded
}

// ListedVM returns the VM that a Node names, or that fits a Node which may be
// pruned without naming one. It is nil if the listings show none.
func (r Rules) ListedVM(node *Node, listings *listing.Listings) *inventory.VM {
	if r.prunesWithoutID(node) {
		return node.Host.FittingVM(listings)
	}
	return listings.Find(node.Identity)
}

// UninitializedWarning speaks for an agent that never started, and so cannot. It
// returns the Warning if that is due, or else when it will be.
func (r Rules) UninitializedWarning(node *Node, now time.Time) (message string, due time.Time) {
	anotherProviders := node.Host == nil && errors.Is(node.ProviderIDErr, providerid.ErrForeign)
	if anotherProviders || !node.hasTaint(keys.TaintUninitialized) {
		return "", time.Time{}
	}
	due = node.Created.Add(r.UninitializedWarningAfter)
	if now.Before(due) {
		return "", due
	}
	return fmt.Sprintf("The Node is still uninitialized, over %s after it registered. "+
		"Check that yc-node-agent runs on it, and run `yc-node-agent doctor` there. If its VM is gone, %s.",
		r.UninitializedWarningAfter, r.adviceForGoneVM(node)), time.Time{}
}

func (r Rules) adviceForGoneVM(node *Node) string {
	switch {
	case node.NamesVM() && !node.Protected:
		return "the pruner's usual rules delete the Node"
	case node.ControlPlane:
		return noderole.HowToReplace(node.Name, true)
	case node.Host == nil || node.Protected || node.Excluded:
		return "delete the Node yourself"
	case r.PruneUninitializedAfter > 0:
		return fmt.Sprintf("the pruner deletes the Node once it has been silent for %s (--prune-uninitialized-after)", r.PruneUninitializedAfter)
	}
	return "delete the Node yourself, or set --prune-uninitialized-after to have the pruner do so"
}
