// Package listing holds one round of listings of the cloud's VMs, and judges
// whether each can be trusted to show that a VM is gone. It does no I/O.
package listing

import (
	"maps"
	"slices"
	"sync"

	"github.com/yc-node/yc-node/pkg/inventory"
)

// Folder is one folder's listing. With an error, it holds the pages that arrived.
type Folder struct {
	ID  string
	VMs []inventory.VM
	Err error
}

// Node is what the judgement needs to know of a Node.
type Node struct {
	Identity
	Ready bool
}

// Listings is one round of listings. It is never changed once made.
type Listings struct {
	byID   map[string]listedVM
	byName map[folderAndName]listedVM
	// hosts is built on first use, since most rounds of the pruner need none.
	hosts func() hostIndex

	// problems has an entry for each listed folder, nil if its listing is trusted.
	problems map[string]*Problem
	// anyFolderProblem applies to Nodes that record no folder, and so may be in any.
	anyFolderProblem *Problem
	// unlisted holds the folders that Nodes record and that we do not list.
	unlisted map[string]bool
}

type listedVM struct {
	vm     *inventory.VM
	folder string
}

type folderAndName struct{ folder, name string }

// New indexes the folders' listings, and judges each against the cluster's Nodes.
func New(folders []Folder, nodes []Node, trustEmptyFolder bool) *Listings {
	size := 0
	for _, folder := range folders {
		size += len(folder.VMs)
	}
	l := &Listings{
		byID:     make(map[string]listedVM, size),
		byName:   make(map[folderAndName]listedVM, size),
		hosts:    sync.OnceValue(func() hostIndex { return indexHosts(folders) }),
		problems: map[string]*Problem{},
		unlisted: map[string]bool{},
	}
	for _, folder := range folders {
		l.problems[folder.ID] = nil
		for i := range folder.VMs {
			vm := &folder.VMs[i]
			l.byID[vm.ID] = listedVM{vm, folder.ID}
			l.byName[folderAndName{folder.ID, vm.Name}] = listedVM{vm, folder.ID}
		}
	}
	l.findProblems(folders, nodes, trustEmptyFolder)
	return l
}

// Find returns the VM that a Node names, or nil if no listing shows it.
func (l *Listings) Find(id Identity) *inventory.VM { return l.find(id).vm }

func (l *Listings) find(id Identity) listedVM {
	if id.InstanceID != "" {
		return l.byID[id.InstanceID]
	}
	return l.byName[folderAndName{id.NamedFolder, id.VMName}]
}

// Unlisted returns the folders that Nodes record and that were not listed.
func (l *Listings) Unlisted() []string { return slices.Sorted(maps.Keys(l.unlisted)) }

// Problem returns why a folder's listing is not trusted, or nil. The folder ""
// stands for any of them.
func (l *Listings) Problem(folder string) *Problem {
	if folder == "" {
		return l.anyFolderProblem
	}
	return l.problems[folder]
}

// Lists reports whether a folder is one of those listed.
func (l *Listings) Lists(folder string) bool {
	_, listed := l.problems[folder]
	return listed
}

// Covers reports whether a Node's VM is one that these listings should show.
func (l *Listings) Covers(id Identity) bool {
	switch {
	case !id.NamesVM():
		return false
	case id.Folder != "" && !l.Lists(id.Folder):
		return false
	}
	return id.InstanceID != "" || l.Lists(id.NamedFolder)
}

// ShowsGone reports whether a trusted listing should show a Node's VM, and does not.
func (l *Listings) ShowsGone(id Identity) bool {
	return l.Covers(id) && l.Problem(id.Folder) == nil && l.Find(id) == nil
}
