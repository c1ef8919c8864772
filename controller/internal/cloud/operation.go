package cloud

import (
	"context"
	"fmt"
	"strings"
	"time"

	operationpb "github.com/yandex-cloud/go-genproto/yandex/cloud/operation"
	"google.golang.org/grpc/codes"
)

// Kind is what an operation does to a VM's power.
type Kind int

// The kinds. Other is any operation that is not about power.
const (
	Other Kind = iota
	Start
	Restart
	Preemption
	GuestStop
	Crash
	Stop
)

// Operation is a change that the cloud is making, or has made.
type Operation struct {
	ID   string
	Kind Kind
	// CreatedAt is by the cloud's clock, so compare it only with others like it.
	CreatedAt time.Time
	Done      bool
	// Err can be set before Done.
	Err error
}

// Operation reads an operation. role is what its call needed.
func (c *Cloud) Operation(ctx context.Context, id, role string) (Operation, error) {
	operation, err := operationpb.NewOperationServiceClient(c.conn).Get(ctx, &operationpb.GetOperationRequest{OperationId: id})
	if err != nil {
		return Operation{}, failureOf(err, role)
	}
	return operationOf(operation, role), nil
}

func operationOf(operation *operationpb.Operation, role string) Operation {
	o := Operation{ID: operation.GetId(), Kind: kindOf(operation), CreatedAt: operation.GetCreatedAt().AsTime(), Done: operation.GetDone()}
	if failure := operation.GetError(); failure != nil {
		code := codes.Code(failure.GetCode())
		o.Err = &AnswerError{Code: code, Message: fmt.Sprintf("%s: %.300s", code, failure.GetMessage()), Role: role}
	}
	return o
}

// kindOf goes by the metadata's type, or else by the description, since Yandex
// does not document which of the two it fills in.
func kindOf(operation *operationpb.Operation) Kind {
	kinds := []struct {
		kind                  Kind
		metadata, description string
	}{
		{Start, "StartInstanceMetadata", "Start instance"},
		{Start, "CreateInstanceMetadata", "Create instance"},
		{Restart, "RestartInstanceMetadata", "Restart instance"},
		{Preemption, "PreemptInstanceMetadata", "Instance preemption processing"},
		{GuestStop, "GuestStopInstanceMetadata", "Instance guest stop processing"},
		{Crash, "CrashInstanceMetadata", "Instance crash processing"},
		{Stop, "StopInstanceMetadata", "Stop instance"},
	}
	// A preemption's description counts even beside a plain stop's metadata, so it is tried first.
	for _, known := range kinds {
		if strings.HasSuffix(operation.GetMetadata().GetTypeUrl(), "."+known.metadata) || operation.GetDescription() == known.description {
			return known.kind
		}
	}
	return Other
}
