package fleet

import (
	"context"
	"fmt"

	"github.com/yc-node/yc-node/controller/internal/cloud"
)

// Groups tells which VMs an instance group manages. It asks the cloud only when
// needed, and at most once for each folder and round of listings.
type Groups struct {
	round   *Inventory
	members map[string]map[string]string
	errs    map[string]error
}

// Of returns the name of the group that manages a VM, or "".
func (g *Groups) Of(ctx context.Context, api *cloud.Cloud, view *View, vm *cloud.VM) (string, error) {
	if g.round != view.Inventory {
		g.round = view.Inventory
		g.members = map[string]map[string]string{}
		g.errs = map[string]error{}
	}
	if _, asked := g.errs[vm.FolderID]; !asked {
		g.members[vm.FolderID], g.errs[vm.FolderID] = api.GroupMembers(ctx, vm.FolderID)
	}
	if err := g.errs[vm.FolderID]; err != nil {
		return "", fmt.Errorf("listing instance groups: %w", err)
	}
	return g.members[vm.FolderID][vm.ID], nil
}

// Subnets remembers the network of each subnet that a Node's VM is in, which never changes.
type Subnets struct {
	// Networks has the ID of each subnet's network, by the subnet's ID.
	Networks map[string]string
	// Errs says why the others are not known.
	Errs map[string]error

	round *Inventory
}

// Learn reads the subnets that are new. One that cannot be read is tried again after the next listing.
func (s *Subnets) Learn(ctx context.Context, api *cloud.Cloud, view *View) {
	if s.Networks == nil {
		s.Networks = map[string]string{}
	}
	if s.round != view.Inventory {
		s.Errs = map[string]error{}
		s.round = view.Inventory
	}
	for _, node := range view.Nodes {
		vm := view.VM(node)
		if vm == nil {
			continue
		}
		for _, nic := range vm.NICs {
			if s.Networks[nic.SubnetID] != "" || s.Errs[nic.SubnetID] != nil {
				continue
			}
			network, err := api.NetworkOf(ctx, nic.SubnetID)
			if err != nil {
				s.Errs[nic.SubnetID] = fmt.Errorf("the subnet %s cannot be read: %w", nic.SubnetID, err)
				continue
			}
			s.Networks[nic.SubnetID] = network
		}
	}
}

// NIC returns a VM's first NIC in a network.
func (s *Subnets) NIC(vm *cloud.VM, network string) (cloud.NIC, error) {
	for _, nic := range vm.NICs {
		// Passing over a subnet that is not known could choose another NIC than last time.
		if err := s.Errs[nic.SubnetID]; err != nil {
			return cloud.NIC{}, err
		}
		if s.Networks[nic.SubnetID] == network {
			return nic, nil
		}
	}
	return cloud.NIC{}, fmt.Errorf("its VM %s has no NIC in the network %s", vm.ID, network)
}
