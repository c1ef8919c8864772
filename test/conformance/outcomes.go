package main

import (
	"context"
	"slices"

	operationpb "github.com/yandex-cloud/go-genproto/yandex/cloud/operation"
	"google.golang.org/grpc/codes"
)

// outcome is what a cloud did.
type outcome string

const (
	accepted      outcome = "accepted"
	refused       outcome = "refused"
	kept          outcome = "kept"
	lost          outcome = "lost"
	shown         outcome = "shown"
	notShown      outcome = "not shown"
	recognized    outcome = "recognized"
	notRecognized outcome = "not recognized"
	// notSeen means that the case did not arise, and checkFailed that something else went wrong first.
	notSeen     outcome = "not seen"
	checkFailed outcome = "the check failed"
)

// attempt makes a write that the cloud may refuse. The second error is that of the steps around it.
type attempt func(*folder, context.Context) (refusal, err error)

func tried(try attempt) check {
	return func(f *folder, ctx context.Context) (outcome, error) {
		refusal, err := try(f, ctx)
		if err != nil {
			return checkFailed, err
		}
		return acceptance(refusal)
	}
}

// acceptance takes no outage, quota or missing role for a refusal, since those say nothing about the write.
func acceptance(err error) (outcome, error) {
	switch codeOf(err) {
	case codes.OK:
		return accepted, nil
	case codes.InvalidArgument, codes.FailedPrecondition, codes.OutOfRange, codes.Aborted, codes.AlreadyExists, codes.NotFound:
		return refused, err
	default:
		return checkFailed, err
	}
}

func keptIf(isKept bool, err error) (outcome, error) {
	switch {
	case err != nil:
		return checkFailed, err
	case isKept:
		return kept, nil
	}
	return lost, nil
}

func shownIf(isShown bool, err error) (outcome, error) {
	switch {
	case err != nil:
		return checkFailed, err
	case isShown:
		return shown, nil
	}
	return notShown, nil
}

// writeTwice sends the second write while the first is under way.
func (f *folder) writeTwice(ctx context.Context, first, second write) (refusal, err error) {
	underWay, err := first(ctx)
	if err != nil {
		return nil, err
	}
	refusal = f.do(ctx, second)
	return refusal, f.await(ctx, underWay)
}

// repeatKey sends a write again once it has ended, as a leader does that never saw the reply.
func (f *folder) repeatKey(ctx context.Context, send write) (outcome, error) {
	ctx = withNewKey(ctx)
	first, err := f.complete(ctx, send)
	if err != nil {
		return checkFailed, err
	}
	second, err := f.complete(ctx, send)
	return keptIf(first.GetId() == second.GetId(), err)
}

// withID returns the operation with an ID, or nil.
func withID(operations []*operationpb.Operation, id string) *operationpb.Operation {
	i := slices.IndexFunc(operations, func(o *operationpb.Operation) bool { return o.GetId() == id })
	if i < 0 {
		return nil
	}
	return operations[i]
}
