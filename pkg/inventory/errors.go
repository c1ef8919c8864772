package inventory

import (
	"errors"
	"fmt"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// ErrNotFound is the Compute API's own word that a VM does not exist. No other
// failure, whatever its code, is reported as this.
var ErrNotFound = errors.New("the VM does not exist")

// Error is a failure, with its likely fix. It holds no secret.
type Error struct {
	Cause string
	// Fix is the same each time that the same thing is wrong.
	Fix string
}

func (e *Error) Error() string { return strings.TrimSuffix(e.Cause, ".") + ". " + e.Fix }

// explain words a gRPC failure, less the token, should the server have echoed it.
func explain(err error, from secret, token string) *Error {
	reply := status.Convert(err)
	message := reply.Message()
	if token != "" {
		message = strings.ReplaceAll(message, token, "[secret]")
	}
	failure := &Error{Cause: fmt.Sprintf("%s: %.300s", reply.Code(), message)}
	switch reply.Code() {
	case codes.Unauthenticated:
		failure.Fix = rejectedFix(from.Credential)
	case codes.PermissionDenied:
		failure.Fix = "Give the pruner's account the role compute.auditor on the folder, and check --folder-id."
	case codes.NotFound, codes.InvalidArgument, codes.FailedPrecondition:
		failure.Fix = "Check --folder-id: it takes a folder's ID, not its name or a cloud's ID."
	case codes.ResourceExhausted:
		failure.Fix = "The cloud is limiting calls; raise --interval if this lasts."
	default:
		failure.Fix = "If this lasts, check --endpoint, the way to the cloud's API, and the cloud's status."
	}
	return failure
}
