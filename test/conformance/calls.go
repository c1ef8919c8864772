package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/google/uuid"
	operationpb "github.com/yandex-cloud/go-genproto/yandex/cloud/operation"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	grpcmetadata "google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/yc-node/yc-node/pkg/cloudapi"
)

// maxSends bounds the tries of a create or a delete.
const maxSends = 5

// cloudError is the error of a call or of an operation.
type cloudError struct {
	code    codes.Code
	message string
}

func (e *cloudError) Error() string { return fmt.Sprintf("%s: %s", e.code, e.message) }

func codeOf(err error) codes.Code {
	if failure, ok := errors.AsType[*cloudError](err); ok {
		return failure.code
	}
	return status.Code(err)
}

// isUnanswered reports whether an error leaves open what the cloud made of a call.
func isUnanswered(err error) bool {
	code := codeOf(err)
	return code == codes.Unavailable || code == codes.DeadlineExceeded || code == codes.Unknown
}

// connection gives each failure as a *cloudError, without the advice that cloudapi adds to the cloud's own words.
type connection struct{ grpc.ClientConnInterface }

// Invoke starts no call after an interrupt, and cuts none short, since only its reply tells what it has begun.
func (c connection) Invoke(ctx context.Context, method string, request, reply any, options ...grpc.CallOption) error {
	if ctx.Err() != nil {
		return &cloudError{codes.Canceled, errInterrupted.Error()}
	}
	err := c.ClientConnInterface.Invoke(context.WithoutCancel(ctx), method, request, reply, options...)
	if err == nil {
		return nil
	}
	if explained, ok := errors.AsType[*cloudapi.Error](err); ok {
		code := cloudapi.Code(err)
		return &cloudError{code, strings.TrimPrefix(explained.Cause, code.String()+": ")}
	}
	return &cloudError{status.Code(err), status.Convert(err).Message()}
}

// write is a call that begins an operation.
type write func(context.Context) (*operationpb.Operation, error)

func withNewKey(ctx context.Context) context.Context {
	return grpcmetadata.AppendToOutgoingContext(ctx, "idempotency-key", uuid.NewString())
}

// sendUntilAnswered repeats a call under one idempotency key. replyLost is true if any try went unanswered.
func (f *folder) sendUntilAnswered(ctx context.Context, send write) (operation *operationpb.Operation, replyLost bool, err error) {
	ctx = withNewKey(ctx)
	for range maxSends {
		operation, err = send(ctx)
		if !isUnanswered(err) {
			break
		}
		replyLost = true
		// The try may have begun something, which we must learn of even after an interrupt.
		ctx = context.WithoutCancel(ctx)
		time.Sleep(f.pollEvery)
	}
	return operation, replyLost, err
}

// await waits past an interrupt, since a resource cannot be deleted while it is being changed.
func (f *folder) await(ctx context.Context, operation *operationpb.Operation) error {
	id := operation.GetId()
	err := wait.PollUntilContextTimeout(context.WithoutCancel(ctx), f.pollEvery, f.operationTimeout, true, func(ctx context.Context) (bool, error) {
		operation, _ = f.operations.Get(ctx, &operationpb.GetOperationRequest{OperationId: id}) // A failed look is made again.
		return operation.GetDone(), nil
	})
	if err != nil {
		return fmt.Errorf("waiting for the operation %s: %w", id, err)
	}
	if failure := operation.GetError(); failure != nil {
		return &cloudError{codes.Code(failure.GetCode()), failure.GetMessage()}
	}
	return nil
}

// complete makes a write, and waits for its operation.
func (f *folder) complete(ctx context.Context, send write) (*operationpb.Operation, error) {
	operation, err := send(ctx)
	if err != nil {
		return nil, err
	}
	return operation, f.await(ctx, operation)
}

// do is complete, for a caller who needs only the error.
func (f *folder) do(ctx context.Context, send write) error {
	_, err := f.complete(ctx, send)
	return err
}
