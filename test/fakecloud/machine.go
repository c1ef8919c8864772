package fakecloud

import (
	"context"
	"net"
)

// Machine is a real computer behind a VM, such as a QEMU guest. Operations on the VM
// act on it, and end when it has done them. Balancers probe it and send to it.
type Machine interface {
	// PowerOn returns at once, and AwaitBoot when the machine has come up.
	PowerOn() error
	AwaitBoot(ctx context.Context) error
	// PowerOff asks the machine to shut down, and returns when it is off.
	PowerOff(ctx context.Context)
	// Dial connects to a TCP port of its first NIC.
	Dial(ctx context.Context, port int64) (net.Conn, error)
}

// Attach puts a Machine behind a stopped VM. Each start gives that VM a new public address.
func (c *Cloud) Attach(vm *VM, machine Machine) {
	vm.mu.Lock()
	vm.machine = machine
	vm.newPublicIP = c.newPublicIP
	vm.mu.Unlock()
	key := targetKey(vm.Target())
	c.edit(func(n *network) { n.traffic.hosts[key] = &host{vm: vm, machine: machine} })
	c.startProbing()
}

func (vm *VM) attached() Machine {
	vm.mu.Lock()
	defer vm.mu.Unlock()
	return vm.machine
}

// shutDown waits until the VM's Machine, if it has one, is off.
func (vm *VM) shutDown() {
	if machine := vm.attached(); machine != nil {
		machine.PowerOff(vm.operations.life)
	}
}

// start is boot for a VM that was stopped.
func (vm *VM) start() error {
	if vm.attached() != nil {
		vm.SetPublicIP(vm.newPublicIP())
	}
	return vm.boot()
}

// boot makes the VM RUNNING, which the cloud says long before its Machine has come up.
func (vm *VM) boot() error {
	vm.SetStatus(Running)
	vm.power(true)
	machine := vm.attached()
	if machine == nil {
		return nil
	}
	if err := machine.PowerOn(); err != nil {
		return err
	}
	return machine.AwaitBoot(vm.operations.life)
}
