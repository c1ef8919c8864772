package listing

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/yc-node/yc-node/pkg/inventory"
)

// hostIndex finds VMs by what a Node shows of its machine apart from a providerID.
type hostIndex struct {
	byName    map[string][]*inventory.VM
	byAddress map[netip.Addr]*inventory.VM
}

func indexHosts(folders []Folder) hostIndex {
	index := hostIndex{byName: map[string][]*inventory.VM{}, byAddress: map[netip.Addr]*inventory.VM{}}
	for _, folder := range folders {
		for i := range folder.VMs {
			vm := &folder.VMs[i]
			for _, name := range HostNames(vm) {
				index.byName[name] = append(index.byName[name], vm)
			}
			for _, address := range vm.Addresses() {
				index.byAddress[address] = vm
			}
		}
	}
	return index
}

// HostNames returns the names that a VM's kubelet may register under: the VM's
// name, its ID, its FQDN and the FQDN's first label.
func HostNames(vm *inventory.VM) []string {
	fqdn := strings.ToLower(strings.TrimSuffix(vm.FQDN, "."))
	firstLabel, _, _ := strings.Cut(fqdn, ".")
	var names []string
	for _, name := range []string{vm.Name, vm.ID, fqdn, firstLabel} {
		if name != "" && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// FitName returns the VMs that a Node's name fits: it is one of the VM's
// HostNames, or ends in -<ID>.
func (l *Listings) FitName(name string) []*inventory.VM {
	vms := slices.Clone(l.hosts().byName[name])
	suffix := name[strings.LastIndex(name, "-")+1:]
	if vm := l.byID[suffix].vm; vm != nil && !slices.Contains(vms, vm) {
		vms = append(vms, vm)
	}
	return vms
}

// WithAddress returns a VM that has an address, or nil.
func (l *Listings) WithAddress(address netip.Addr) *inventory.VM { return l.hosts().byAddress[address] }
