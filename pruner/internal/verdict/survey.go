package verdict

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/yc-node/yc-node/internal/reason"
	"github.com/yc-node/yc-node/pkg/inventory"
)

// Listing is one folder's VMs. With an error, it holds the pages that arrived.
type Listing struct {
	Folder string
	VMs    []inventory.VM
	Err    error
}

// Doubt is why a listing cannot show that a VM is gone.
type Doubt struct {
	Reason  reason.Reason
	Message string
	// Subject stays the same for as long as the same thing is wrong.
	Subject string
}

// Survey is one round of listings, and how far each can be believed. It is never
// changed once made.
type Survey struct {
	byID   map[string]sighting
	byName map[folderAndName]sighting
	// doubts has an entry for each listed folder, nil if it is believable.
	doubts map[string]*Doubt
	// unrecorded is the doubt about Nodes that record no folder, and so may be in any.
	unrecorded *Doubt
	// unlisted holds the folders that Nodes record and that we do not list.
	unlisted map[string]bool
}

type sighting struct {
	vm     *inventory.VM
	folder string
}

type folderAndName struct{ folder, name string }

// NewSurvey is rule 3: it judges each listing by how many Ready Nodes' VMs it shows.
func NewSurvey(rules Rules, listings []Listing, nodes []*Node) *Survey {
	size := 0
	for _, listing := range listings {
		size += len(listing.VMs)
	}
	s := &Survey{byID: make(map[string]sighting, size), byName: make(map[folderAndName]sighting, size), doubts: map[string]*Doubt{}, unlisted: map[string]bool{}}
	for _, listing := range listings {
		s.doubts[listing.Folder] = nil
		for i := range listing.VMs {
			vm := &listing.VMs[i]
			s.byID[vm.ID] = sighting{vm, listing.Folder}
			s.byName[folderAndName{listing.Folder, vm.Name}] = sighting{vm, listing.Folder}
		}
	}

	// A witness counts for the folder that shows its VM, and else against the
	// folder that it records. One that records none counts against them all.
	shown, missing := map[string]int{}, map[string]int{}
	allShown, covered := 0, 0
	for _, node := range nodes {
		if !s.covers(node) {
			if node.IDFault == nil && !s.lists(node.Folder) {
				s.unlisted[node.Folder] = true
			}
			continue
		}
		if covered++; !node.Ready {
			continue
		}
		if found := s.sight(node); found.vm != nil {
			shown[found.folder]++
			allShown++
		} else {
			missing[node.Folder]++
		}
	}
	for _, listing := range listings {
		folder := listing.Folder
		var doubt *Doubt
		switch {
		case listing.Err != nil:
			doubt = failed(listing)
		case len(listing.VMs) == 0 && !rules.TrustEmptyFolder:
			doubt = &Doubt{reason.ListingEmpty, fmt.Sprintf(
				"The listing of folder %s is empty, which is also how a wrong folder or missing rights can look, so no Node is deleted on its word. "+
					"Check --folder-id and the role compute.auditor. If the folder really scales to no VMs, set --trust-empty-folder.", folder), folder}
		case covered == 0 && len(s.unlisted) > 0 && !rules.TrustEmptyFolder:
			doubt = &Doubt{reason.ListingUnbelievable, fmt.Sprintf(
				"No Node is in folder %s, so the pruner has nothing to look after. Set --folder-id to the folders that the Nodes record: %.200s.",
				folder, strings.Join(s.Unlisted(), ",")), folder + " has no Node"}
		case shown[folder] < missing[folder]:
			doubt = unbelievable(folder, shown[folder], missing[folder])
		case allShown < missing[folder]+missing[""]:
			doubt = unbelievable(folder, allShown, missing[folder]+missing[""])
		}
		s.doubts[folder], s.unrecorded = doubt, cmp.Or(s.unrecorded, doubt)
	}
	if s.unrecorded == nil && allShown == 0 {
		s.unrecorded = &Doubt{reason.ListingUnbelievable,
			"No Ready Node's VM is there to show that the listing is of the right folder, and this Node records no folder, so it is kept. " +
				"If its VM is gone, delete the Node yourself.", "no witness"}
	}
	return s
}

func failed(listing Listing) *Doubt {
	doubt := &Doubt{reason.ListingFailed,
		fmt.Sprintf("Cannot list the VMs of folder %s, so none of its Nodes is deleted: %v", listing.Folder, listing.Err), listing.Folder}
	if explained, ok := errors.AsType[*inventory.Error](listing.Err); ok {
		doubt.Subject += explained.Fix
	}
	return doubt
}

func unbelievable(folder string, shown, missing int) *Doubt {
	return &Doubt{reason.ListingUnbelievable, fmt.Sprintf(
		"The listing of folder %s is not believed, and none of its Nodes is deleted: the VMs of only %d of %d Ready Nodes are listed. "+
			"Check --folder-id and the role compute.auditor. After a mass deletion, this passes once the Nodes turn NotReady.",
		folder, shown, shown+missing), folder}
}

// VM returns the Node's VM, or nil if no listing shows it.
func (s *Survey) VM(node *Node) *inventory.VM { return s.sight(node).vm }

func (s *Survey) sight(node *Node) sighting {
	if node.IDFault != nil {
		return sighting{}
	}
	if node.InstanceID != "" {
		return s.byID[node.InstanceID]
	}
	return s.byName[folderAndName{node.NamedFolder, node.VMName}]
}

// Unlisted returns the folders that Nodes record and that were not listed.
func (s *Survey) Unlisted() []string { return slices.Sorted(maps.Keys(s.unlisted)) }

// Doubt returns why a folder's listing is not believed, or nil.
func (s *Survey) Doubt(folder string) *Doubt { return s.doubts[folder] }

func (s *Survey) doubtAbout(node *Node) *Doubt {
	if node.Folder == "" {
		return s.unrecorded
	}
	return s.doubts[node.Folder]
}

func (s *Survey) lists(folder string) bool {
	_, listed := s.doubts[folder]
	return listed
}

// covers reports whether the Node's VM is one that our listings should show.
func (s *Survey) covers(node *Node) bool {
	return node.IDFault == nil && (node.Folder == "" || s.lists(node.Folder)) && (node.InstanceID != "" || s.lists(node.NamedFolder))
}
