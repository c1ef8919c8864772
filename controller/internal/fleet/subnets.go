package fleet

import (
	"cmp"
	"context"
	"fmt"

	"github.com/yc-node/yc-node/controller/internal/cloud"
)

// Subnets remembers the subnets that the Nodes' VMs are in. A subnet's network and zone never change.
type Subnets struct {
	Known map[string]cloud.Subnet
	// Errs says why others are not known.
	Errs map[string]error

	round *Inventory
}

// Learn reads the subnets that are needed to find each VM's NIC in a network, or with no network those
// of the first NICs. One that cannot be read is tried again after the next listing.
func (s *Subnets) Learn(ctx context.Context, api *cloud.Cloud, view *View, network string) {
	if s.Known == nil {
		s.Known = map[string]cloud.Subnet{}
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
			if _, isKnown := s.Known[nic.SubnetID]; !isKnown && s.Errs[nic.SubnetID] == nil {
				s.Read(ctx, api, nic.SubnetID)
			}
			if network == "" || s.Known[nic.SubnetID].NetworkID == network {
				break
			}
		}
	}
}

// Read reads a subnet again. A failure leaves what is known of it.
func (s *Subnets) Read(ctx context.Context, api *cloud.Cloud, id string) {
	subnet, err := api.Subnet(ctx, id)
	if err == nil {
		s.Known[id] = subnet
	} else if _, isKnown := s.Known[id]; !isKnown {
		s.Errs[id] = fmt.Errorf("the subnet %s cannot be read: %w", id, err)
	}
}

// NIC returns a VM's first NIC in a network. One whose subnet cannot be read is passed
// over, unless it is in use already: it was in that network when it was chosen.
func (s *Subnets) NIC(vm *cloud.VM, network string, isInUse func(cloud.NIC) bool) (cloud.NIC, error) {
	var unreadable error
	for _, nic := range vm.NICs {
		subnet, isKnown := s.Known[nic.SubnetID]
		if isKnown && subnet.NetworkID == network || !isKnown && isInUse(nic) {
			return nic, nil
		}
		unreadable = cmp.Or(unreadable, s.Errs[nic.SubnetID])
	}
	if unreadable != nil {
		return cloud.NIC{}, UnreadError{unreadable}
	}
	return cloud.NIC{}, fmt.Errorf("its VM %s has no NIC in the network %s", vm.ID, network)
}

// UnreadError says that nothing is known to be wrong, since something could not be read.
type UnreadError struct{ Err error }

func (e UnreadError) Error() string { return e.Err.Error() }
