package inventory

import (
	"net/netip"
	"strings"

	computepb "github.com/yandex-cloud/go-genproto/yandex/cloud/compute/v1"
)

// Status is a VM's status, as the Compute API spells it.
type Status string

// The statuses that yc-node acts on.
const (
	Running  Status = "RUNNING"
	Stopping Status = "STOPPING"
	Stopped  Status = "STOPPED"
	Crashed  Status = "CRASHED"
	Deleting Status = "DELETING"

	Provisioning Status = "PROVISIONING"
	Starting     Status = "STARTING"
	Restarting   Status = "RESTARTING"
)

// VM is what yc-node needs to know of an instance.
type VM struct {
	ID, Name, FolderID string
	Status             Status
	Platform           string
	Preemptible        bool
	// FQDN is the VM's hostname with its domain, such as worker-1.ru-central1.internal.
	FQDN string

	// addresses are separated by spaces. A slice would make VM incomparable.
	addresses string
}

// Addresses returns the internal and public IP addresses of all the VM's NICs.
func (vm VM) Addresses() []netip.Addr {
	var addresses []netip.Addr
	for text := range strings.FieldsSeq(vm.addresses) {
		if address, err := netip.ParseAddr(text); err == nil {
			addresses = append(addresses, address)
		}
	}
	return addresses
}

// WithAddresses returns a copy of the VM that has only these addresses.
func (vm VM) WithAddresses(addresses ...netip.Addr) VM {
	texts := make([]string, len(addresses))
	for i, address := range addresses {
		texts[i] = address.String()
	}
	vm.addresses = strings.Join(texts, " ")
	return vm
}

// FromInstance cuts an instance of the Compute API down to a VM.
func FromInstance(instance *computepb.Instance) VM {
	vm := VM{
		ID:          instance.GetId(),
		Name:        instance.GetName(),
		FolderID:    instance.GetFolderId(),
		Status:      Status(instance.GetStatus().String()),
		Platform:    instance.GetPlatformId(),
		Preemptible: instance.GetSchedulingPolicy().GetPreemptible(),
		FQDN:        instance.GetFqdn(),
	}
	return vm.WithAddresses(addressesOf(instance)...)
}

func addressesOf(instance *computepb.Instance) []netip.Addr {
	var addresses []netip.Addr
	for _, nic := range instance.GetNetworkInterfaces() {
		v4, v6 := nic.GetPrimaryV4Address(), nic.GetPrimaryV6Address()
		for _, text := range []string{v4.GetAddress(), v4.GetOneToOneNat().GetAddress(), v6.GetAddress(), v6.GetOneToOneNat().GetAddress()} {
			// An address that the NIC lacks is empty.
			if address, err := netip.ParseAddr(text); err == nil {
				addresses = append(addresses, address)
			}
		}
	}
	return addresses
}
