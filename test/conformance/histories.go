package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	computepb "github.com/yandex-cloud/go-genproto/yandex/cloud/compute/v1"
	operationpb "github.com/yandex-cloud/go-genproto/yandex/cloud/operation"
	"google.golang.org/grpc/codes"
)

// maxHistories bounds the reads in a large folder.
const maxHistories = 200

// history is one of the folder's other VMs, with its operations, oldest first.
type history struct {
	vm         *computepb.Instance
	operations []*operationpb.Operation
}

func isPreemptible(vm *computepb.Instance) bool { return vm.GetSchedulingPolicy().GetPreemptible() }

// readHistories reads them once, those of preemptible VMs first.
func (f *folder) readHistories(ctx context.Context) ([]history, error) {
	if f.histories != nil {
		return f.histories, nil
	}
	listed, err := f.listVMs(ctx)
	if err != nil {
		return nil, err
	}
	var preemptible, others []*computepb.Instance
	for _, vm := range listed {
		if isPreemptible(vm) {
			preemptible = append(preemptible, vm)
		} else {
			others = append(others, vm)
		}
	}
	histories := []history{}
	for _, vm := range slices.Concat(preemptible, others)[:min(len(listed), maxHistories)] {
		operations, err := f.operationsOf(ctx, vm.GetId())
		switch {
		case codeOf(err) == codes.NotFound: // It was deleted after the listing.
		case err != nil:
			return nil, err
		default:
			histories = append(histories, history{vm, operations})
		}
	}
	f.histories = histories
	return histories, nil
}

// inHistories takes an operation to be of a kind if its names contain a hint, whatever their case and spaces.
func inHistories(kind operationKind, hint string) check {
	return func(f *folder, ctx context.Context) (outcome, error) {
		histories, err := f.readHistories(ctx)
		if err != nil {
			return checkFailed, err
		}
		isSeen := false
		for _, h := range histories {
			for _, operation := range h.operations {
				names := strings.ToLower(operation.GetMetadata().GetTypeUrl() + "/" + operation.GetDescription())
				if !strings.Contains(strings.ReplaceAll(names, " ", ""), hint) {
					continue
				}
				if observed, detail := kind.compare(operation); observed != recognized {
					return observed, detail
				}
				isSeen = true
			}
		}
		if !isSeen {
			return notSeen, fmt.Errorf("it cannot be provoked, and none of %d other VMs shows one", len(histories))
		}
		return recognized, nil
	}
}

// newestPowerChange leaves out the operations that failed, as the controller does. It returns nil if there is none.
func (h history) newestPowerChange() *operationpb.Operation {
	for _, operation := range slices.Backward(h.operations) {
		if kindOf(operation) != (operationKind{}) && operation.GetError() == nil {
			return operation
		}
	}
	return nil
}

// explainStops finds a stop that the cloud does not list, or lists under names that have no hint:
// the VM is stopped, and by its operations it should be running.
func (f *folder) explainStops(ctx context.Context) (outcome, error) {
	histories, err := f.readHistories(ctx)
	if err != nil {
		return checkFailed, err
	}
	isSeen := false
	for _, h := range histories {
		newest := h.newestPowerChange()
		if !isPreemptible(h.vm) || h.vm.GetStatus() != computepb.Instance_STOPPED || !newest.GetDone() {
			continue
		}
		if kind := kindOf(newest); kind != start && kind != creation && kind != restart {
			isSeen = true
			continue
		}
		// Someone may have started it between the listing and the reading of its operations.
		vm, err := f.getVM(ctx, h.vm.GetId())
		if err != nil && codeOf(err) != codes.NotFound {
			return checkFailed, err
		}
		if vm.GetStatus() == computepb.Instance_STOPPED {
			return notShown, fmt.Errorf("the VM %s is stopped, and no stop follows its operation %s", vm.GetId(), newest.GetId())
		}
	}
	if !isSeen {
		return notSeen, errors.New("no preemptible VM is stopped and still has its operations")
	}
	return shown, nil
}

// findNoCapacity cannot tell what another error of the same code was about, so it shows one and does not judge it.
func (f *folder) findNoCapacity(ctx context.Context) (outcome, error) {
	histories, err := f.readHistories(ctx)
	if err != nil {
		return checkFailed, err
	}
	detail := fmt.Errorf("it cannot be provoked, and none of %d other VMs shows one; the controller expects %s", len(histories), noCapacity)
	for _, h := range histories {
		for _, operation := range h.operations {
			failure := &cloudError{codes.Code(operation.GetError().GetCode()), operation.GetError().GetMessage()}
			if noCapacity.matches(failure) {
				return recognized, nil
			}
			if failure.code == codes.ResourceExhausted {
				detail = fmt.Errorf("the controller expects %s; report it if the operation %s lacked capacity: %w", noCapacity, operation.GetId(), failure)
			}
		}
	}
	return notSeen, detail
}
