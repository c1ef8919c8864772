package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	computepb "github.com/yandex-cloud/go-genproto/yandex/cloud/compute/v1"
	operationpb "github.com/yandex-cloud/go-genproto/yandex/cloud/operation"

	"github.com/yc-node/yc-node/pkg/cloudapi"
)

func (f *folder) listVMs(ctx context.Context) ([]*computepb.Instance, error) {
	return cloudapi.ListAll(ctx, func(ctx context.Context, token string) ([]*computepb.Instance, string, error) {
		page, err := f.instances.List(ctx, &computepb.ListInstancesRequest{FolderId: f.folderID, PageSize: cloudapi.PageSize, PageToken: token})
		return page.GetInstances(), page.GetNextPageToken(), err
	})
}

// operationsOf returns a VM's operations, oldest first.
func (f *folder) operationsOf(ctx context.Context, vmID string) ([]*operationpb.Operation, error) {
	operations, err := cloudapi.ListAll(ctx, func(ctx context.Context, token string) ([]*operationpb.Operation, string, error) {
		page, err := f.instances.ListOperations(ctx, &computepb.ListInstanceOperationsRequest{InstanceId: vmID, PageSize: cloudapi.PageSize, PageToken: token})
		return page.GetOperations(), page.GetNextPageToken(), err
	})
	slices.SortFunc(operations, func(a, b *operationpb.Operation) int {
		return a.GetCreatedAt().AsTime().Compare(b.GetCreatedAt().AsTime())
	})
	return operations, err
}

func (f *folder) getVM(ctx context.Context, id string) (*computepb.Instance, error) {
	return f.instances.Get(ctx, &computepb.GetInstanceRequest{InstanceId: id})
}

// nic is what the controller reads of a network interface, and its public address.
type nic struct{ subnetID, address, publicAddress string }

func firstNIC(vm *computepb.Instance) nic {
	if len(vm.GetNetworkInterfaces()) == 0 {
		return nic{}
	}
	first := vm.GetNetworkInterfaces()[0]
	return nic{first.GetSubnetId(), first.GetPrimaryV4Address().GetAddress(), first.GetPrimaryV4Address().GetOneToOneNat().GetAddress()}
}

func (f *folder) listVM(ctx context.Context) (outcome, error) {
	vms, err := f.listVMs(ctx)
	isOurs := func(vm *computepb.Instance) bool {
		hasNames := vm.GetId() == f.vmID && vm.GetLabels()[name] != "" && strings.HasPrefix(vm.GetFqdn(), name+".")
		return hasNames && firstNIC(vm).subnetID == f.subnetID && firstNIC(vm).address == vmAddress
	}
	return shownIf(slices.ContainsFunc(vms, isOurs), err)
}

func (f *folder) listCreation(ctx context.Context) (outcome, error) {
	operations, err := f.operationsOf(ctx, f.vmID)
	switch {
	case err != nil:
		return checkFailed, err
	case len(operations) == 0:
		return notRecognized, errors.New("the VM has no operations")
	}
	return creation.compare(operations[0])
}

// listPowerChange looks for a write in the VM's operations while it is under way, and for its effect once it has ended.
func (f *folder) listPowerChange(ctx context.Context, send write, kind operationKind, want computepb.Instance_Status) (outcome, error) {
	sent, err := send(ctx)
	if err != nil {
		return checkFailed, err
	}
	operations, listErr := f.operationsOf(ctx, f.vmID)
	writeErr := f.await(ctx, sent)
	vm, getErr := f.getVM(ctx, f.vmID)
	if err := cmp.Or(writeErr, listErr, getErr); err != nil {
		return checkFailed, err
	}
	f.powerChanges = append(f.powerChanges, sent.GetId())
	listed := withID(operations, sent.GetId())
	switch {
	case listed == nil:
		return notRecognized, fmt.Errorf("the operation %s was not listed as soon as it was sent", sent.GetId())
	case vm.GetStatus() != want:
		return notRecognized, fmt.Errorf("the operation %s has ended, and the VM is %s", sent.GetId(), vm.GetStatus())
	}
	return kind.compare(listed)
}

func (f *folder) restartVM() write {
	return call(f.instances.Restart, &computepb.RestartInstanceRequest{InstanceId: f.vmID})
}

func (f *folder) listRestart(ctx context.Context) (outcome, error) {
	return f.listPowerChange(ctx, f.restartVM(), restart, computepb.Instance_RUNNING)
}

func (f *folder) listStop(ctx context.Context) (outcome, error) {
	return f.listPowerChange(ctx, call(f.instances.Stop, &computepb.StopInstanceRequest{InstanceId: f.vmID}), stop, computepb.Instance_STOPPED)
}

func (f *folder) listStart(ctx context.Context) (outcome, error) {
	return f.listPowerChange(ctx, call(f.instances.Start, &computepb.StartInstanceRequest{InstanceId: f.vmID}), start, computepb.Instance_RUNNING)
}

func (f *folder) readOrder(ctx context.Context) (outcome, error) {
	operations, err := f.operationsOf(ctx, f.vmID)
	if err != nil {
		return checkFailed, err
	}
	if len(f.powerChanges) < 2 {
		return checkFailed, errors.New("it needs the restart, the stop and the start of the earlier points")
	}
	for i := range len(f.powerChanges) - 1 {
		earlier, later := withID(operations, f.powerChanges[i]), withID(operations, f.powerChanges[i+1])
		if earlier == nil || later == nil || !later.GetCreatedAt().AsTime().After(earlier.GetCreatedAt().AsTime()) {
			return notShown, fmt.Errorf("the operation %s is not listed as later than %s", f.powerChanges[i+1], f.powerChanges[i])
		}
	}
	return shown, nil
}

func (f *folder) repeatRestartKey(ctx context.Context) (outcome, error) {
	return f.repeatKey(ctx, f.restartVM())
}

func (f *folder) restartWithAddresses(ctx context.Context) (outcome, error) {
	before, err := f.getVM(ctx, f.vmID)
	if err != nil {
		return checkFailed, err
	}
	if firstNIC(before).publicAddress == "" {
		return checkFailed, errors.New("the VM has no public address")
	}
	restartErr := f.do(ctx, f.restartVM())
	after, err := f.getVM(ctx, f.vmID)
	return keptIf(firstNIC(before) == firstNIC(after), cmp.Or(restartErr, err))
}

func (f *folder) writeBusyVM(ctx context.Context) (refusal, err error) {
	return f.writeTwice(ctx, f.restartVM(), f.restartVM())
}

func (f *folder) findDeletedVM(ctx context.Context) (outcome, error) {
	if err := f.removeEarly(ctx, f.vmID, f.deleteVM); err != nil {
		return checkFailed, err
	}
	vm, err := f.getVM(ctx, f.vmID)
	if err == nil {
		return notRecognized, fmt.Errorf("it is still found, as %s", vm.GetStatus())
	}
	return notFound.compare(err)
}
