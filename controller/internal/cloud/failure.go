package cloud

import (
	"errors"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"

	"github.com/yc-node/yc-node/pkg/cloudapi"
)

// RefusalError is the cloud's refusal of a call, or the error of an operation.
type RefusalError struct {
	Code    codes.Code
	Message string
	// Role is what the call needs.
	Role string
}

func (f *RefusalError) Error() string {
	text := strings.TrimSuffix(f.Message, ".") + "."
	switch {
	case IsUDPDenied(f):
		text += " Ask Yandex Cloud's support to turn UDP on for network load balancers."
	case f.Code == codes.PermissionDenied:
		text += " Give the controller's account the role " + f.Role + " on the folder."
	case is(f, codes.ResourceExhausted, "quota"):
		text += " Ask for more on the console's Quotas page, or free some."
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
	return &RefusalError{Code: code, Message: explained.Cause, Role: role}
}

// WasRefused reports whether a write is known not to have been made.
func WasRefused(err error) bool {
	_, refused := errors.AsType[*RefusalError](err)
	return refused
}

// IsNotFound reports whether the service itself said that a resource does not exist.
func IsNotFound(err error) bool { return is(err, codes.NotFound, "") }

// IsBusy reports whether the folder has as many operations under way as it may.
func IsBusy(err error) bool { return is(err, codes.ResourceExhausted, "active operations") }

// IsNoCapacity reports whether the zone has no room for a VM.
func IsNoCapacity(err error) bool { return is(err, codes.ResourceExhausted, "not enough resources") }

// IsOverQuota reports whether a quota has no room for a write.
func IsOverQuota(err error) bool { return is(err, codes.ResourceExhausted, "") && !IsBusy(err) }

// IsUDPDenied reports whether the folder may have no UDP listeners.
func IsUDPDenied(err error) bool { return is(err, codes.PermissionDenied, "udp") }

// IsBadRequest reports whether the cloud has refused what a write says, and not who sent it or when.
func IsBadRequest(err error) bool {
	return !IsContended(err) && (IsNotFound(err) || is(err, codes.InvalidArgument, "") || is(err, codes.FailedPrecondition, ""))
}

// IsContended reports whether a write met another, which passes by itself.
func IsContended(err error) bool {
	return errors.Is(err, ErrInUse) || IsBusy(err) || is(err, codes.Aborted, "") || is(err, codes.AlreadyExists, "") ||
		is(err, codes.FailedPrecondition, "conflicting operation")
}

func is(err error, code codes.Code, words string) bool {
	failure, ok := errors.AsType[*RefusalError](err)
	return ok && failure.Code == code && strings.Contains(strings.ToLower(failure.Message), words)
}
