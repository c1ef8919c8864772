package control

import (
	"context"
	"fmt"
	"time"

	"github.com/yc-node/yc-node/controller/internal/cloud"
	"github.com/yc-node/yc-node/controller/internal/fleet"
)

// SubnetReader finds a subnet's network.
type SubnetReader interface {
	NetworkOf(ctx context.Context, subnetID string) (string, error)
}

// Subnets remembers the network of each subnet that a Node's VM is in, which never changes.
type Subnets struct {
	// Networks has the ID of each subnet's network, by the subnet's ID.
	Networks map[string]string
	// Errs says why the others are not known.
	Errs map[string]error

	listedAt time.Time
}

// Learn reads the subnets that are new. One that cannot be read is tried again after the next listing.
func (s *Subnets) Learn(ctx context.Context, reader SubnetReader, view *fleet.View) {
	if s.Networks == nil {
		s.Networks = map[string]string{}
	}
	if s.Errs == nil || !s.listedAt.Equal(view.ListedAt) {
		s.Errs = map[string]error{}
		s.listedAt = view.ListedAt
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
			network, err := reader.NetworkOf(ctx, nic.SubnetID)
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
