// Package fleet pairs the cluster's Nodes with the cloud's VMs. Only lookups.go does I/O.
package fleet

import (
	"net/netip"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/yc-node/yc-node/controller/internal/cloud"
	"github.com/yc-node/yc-node/internal/listing"
	"github.com/yc-node/yc-node/pkg/inventory"
)

// Selector is the cloud labels that a VM must have to be the cluster's.
type Selector map[string]string

// Selects reports whether a VM has every label.
func (s Selector) Selects(vm *cloud.VM) bool {
	for key, value := range s {
		if actual, has := vm.Labels[key]; !has || actual != value {
			return false
		}
	}
	return true
}

// Options say which VMs count.
type Options struct {
	Selector         Selector
	TrustEmptyFolder bool
	// ManageClusterAPINodes allows starts and restarts of the VMs that Cluster API owns.
	ManageClusterAPINodes bool
}

// Inventory is one round of listings. It is never changed once made.
type Inventory struct {
	*listing.Listings
	Folders []string
	// ListedAt is when the round began, so it shows every change that was complete by then.
	ListedAt time.Time

	selector Selector
	vms      map[string]*cloud.VM
	// byAddress has the VMs of each internal address. Networks can share one.
	byAddress map[netip.Addr][]*cloud.VM
	listed    []cloud.Folder
	// isIncomplete is true while some folder has never been listed whole.
	isIncomplete bool
}

// FillIn gives each listing that has failed the VMs of the folder's last whole one. It stays
// untrusted, but no longer keeps the Nodes of other folders from being tied. inv may be nil.
func (inv *Inventory) FillIn(folders []cloud.Folder) []cloud.Folder {
	for i := range folders {
		folder := &folders[i]
		if inv != nil && folder.Err != nil && inv.listed[i].IsWhole {
			folder.VMs = inv.listed[i].VMs
			folder.IsWhole = true
		}
	}
	return folders
}

// NewInventory judges a round of listings against the Nodes.
func NewInventory(folders []cloud.Folder, nodes []*corev1.Node, options Options, listedAt time.Time) *Inventory {
	inv := &Inventory{ListedAt: listedAt, selector: options.Selector, vms: map[string]*cloud.VM{}, byAddress: map[netip.Addr][]*cloud.VM{}, listed: folders}
	listed := make([]listing.Folder, len(folders))
	for i, folder := range folders {
		inv.Folders = append(inv.Folders, folder.ID)
		listed[i] = listing.Folder{ID: folder.ID, Err: folder.Err, VMs: make([]inventory.VM, len(folder.VMs))}
		for j := range folder.VMs {
			listed[i].VMs[j] = folder.VMs[j].VM
			inv.vms[folder.VMs[j].ID] = &folder.VMs[j]
			for _, nic := range folder.VMs[j].NICs {
				inv.byAddress[nic.Address] = append(inv.byAddress[nic.Address], &folder.VMs[j])
			}
		}
	}
	judged := make([]listing.Node, len(nodes))
	for i, node := range nodes {
		judged[i] = listing.Node{Identity: Identity(node), Ready: IsReady(node)}
	}
	inv.Listings = listing.New(listed, judged, options.TrustEmptyFolder)
	inv.isIncomplete = slices.ContainsFunc(folders, func(folder cloud.Folder) bool { return folder.Err != nil && !folder.IsWhole })
	return inv
}

// Problems returns why each listing that is not trusted is not.
func (inv *Inventory) Problems() []*listing.Problem {
	var problems []*listing.Problem
	for _, folder := range inv.Folders {
		if problem := inv.Problem(folder); problem != nil {
			problems = append(problems, problem)
		}
	}
	return problems
}

// ByID returns a listed VM, selected or not, or nil.
func (inv *Inventory) ByID(id string) *cloud.VM { return inv.vms[id] }

// ByAddress returns the listed VMs, selected or not, that have an internal address.
func (inv *Inventory) ByAddress(address string) []*cloud.VM {
	parsed, _ := netip.ParseAddr(address) // No VM has one that does not parse.
	return inv.byAddress[parsed]
}

// SelectedCount is how many listed VMs the selector selects.
func (inv *Inventory) SelectedCount() int {
	count := 0
	for _, vm := range inv.vms {
		if inv.selector.Selects(vm) {
			count++
		}
	}
	return count
}
