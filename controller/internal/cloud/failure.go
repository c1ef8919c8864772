package cloud

import (
	"errors"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"

	"github.com/yc-node/yc-node/pkg/cloudapi"
)

// Failure is the cloud's refusal of a call, or the error of an operation.
type Failure struct {
	Code    codes.Code
	Message string
	// Role is what the call needs.
	Role string
}

func (f *Failure) Error() string {
	text := strings.TrimSuffix(f.Message, ".") + "."
	if f.Code == codes.PermissionDenied {
		text += " Give the controller's account the role " + f.Role + " on the folder."
	}
	return text
}

// failureOf keeps an error that is no answer of the service's, such as a timeout, as it is.
func failureOf(err error, role string) error {
	explained, ok := errors.AsType[*cloudapi.Error](err)
	code := cloudapi.Code(err)
	refusals := []codes.Code{
		codes.PermissionDenied, codes.NotFound, codes.InvalidArgument, codes.FailedPrecondition,
		codes.ResourceExhausted, codes.AlreadyExists, codes.Aborted,
	}
	if !ok || !slices.Contains(refusals, code) {
		return err
	}
	return &Failure{Code: code, Message: explained.Cause, Role: role}
}

// WasRefused reports whether a write is known not to have been made.
func WasRefused(err error) bool {
	_, refused := errors.AsType[*Failure](err)
	return refused
}

// IsNotFound reports whether the service itself said that a resource does not exist.
func IsNotFound(err error) bool { return is(err, codes.NotFound, "") }

// IsBusy reports whether the folder has as many operations under way as it may.
func IsBusy(err error) bool { return is(err, codes.ResourceExhausted, "active operations") }

// IsNoCapacity reports whether the zone has no room for a VM.
func IsNoCapacity(err error) bool { return is(err, codes.ResourceExhausted, "not enough resources") }

func is(err error, code codes.Code, words string) bool {
	failure, ok := errors.AsType[*Failure](err)
	return ok && failure.Code == code && strings.Contains(strings.ToLower(failure.Message), words)
}
