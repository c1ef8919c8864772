package cloudapi

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// Error is a failure, with its likely fix. It holds no secret.
type Error struct {
	Cause string
	// Fix is the same each time that the same thing is wrong.
	Fix string

	// code is zero if the call did not get as far as its service.
	code codes.Code
}

// Code returns the gRPC code of a call's error. A failure on the way to the call, as
// in getting a token, is Unknown whatever its own code, so NotFound is the service's.
func Code(err error) codes.Code {
	if err == nil {
		return codes.OK
	}
	if failure, ok := errors.AsType[*Error](err); ok && failure.code != codes.OK {
		return failure.code
	}
	return codes.Unknown
}

func (e *Error) Error() string { return strings.TrimSuffix(e.Cause, ".") + ". " + e.Fix }

// connectionError matches what gRPC wraps around the cause of a failed connection.
var connectionError = regexp.MustCompile(`^.*connection error: desc = "(?:transport: )?(?:Error while dialing: )?(.*)"$`)

// describe gives a failure's code and cause, without the wording of gRPC's own library.
func describe(err error) string {
	reply := status.Convert(err)
	if reply.Code() == codes.DeadlineExceeded || errors.Is(err, context.DeadlineExceeded) {
		return "DeadlineExceeded: no reply in time"
	}
	return fmt.Sprintf("%s: %s", reply.Code(), connectionError.ReplaceAllString(reply.Message(), "$1"))
}

// explain words a gRPC failure, less the token, should the server have echoed it.
func explain(err error, from secret, token string) *Error {
	reply := status.Convert(err)
	message := describe(err)
	if token != "" {
		message = strings.ReplaceAll(message, token, "[secret]")
	}
	failure := &Error{Cause: fmt.Sprintf("%.320s", message)}
	switch reply.Code() {
	case codes.Unauthenticated:
		failure.Fix = rejectedFix(from.Credential)
	case codes.PermissionDenied:
		failure.Fix = "Give the account the role compute.auditor on the folder, and check --folder-id."
	case codes.NotFound, codes.InvalidArgument, codes.FailedPrecondition:
		failure.Fix = "Check --folder-id: it takes a folder's ID, not its name or a cloud's ID."
	case codes.ResourceExhausted:
		failure.Fix = "The cloud is limiting calls; raise --interval if this lasts."
	default:
		failure.Fix = "If this lasts, check --endpoint, that this machine can reach the cloud's API, and the cloud's status."
	}
	return failure
}
