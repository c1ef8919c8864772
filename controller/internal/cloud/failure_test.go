package cloud

import (
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

func TestMeaningOf(t *testing.T) {
	for _, test := range []struct {
		code    codes.Code
		message string
		want    Meaning
	}{
		{codes.ResourceExhausted, "Quota limit ylb.networkLoadBalancers.count exceeded", OverQuota},
		{codes.ResourceExhausted, "Not enough resources", NoCapacity},
		{codes.ResourceExhausted, "The limit on maximum number of active operations has exceeded", Throttled},
		{codes.ResourceExhausted, "Quota of requests exceeded", Throttled},
		{codes.ResourceExhausted, "", Throttled},
		{codes.FailedPrecondition, "Conflicting operation o1 detected", Contended},
		{codes.Aborted, "", Contended},
		{codes.AlreadyExists, "", Contended},
		{codes.PermissionDenied, "Permission denied", Denied},
		{codes.PermissionDenied, "Permission denied to create UDP listener in folder f", Rejected},
		{codes.InvalidArgument, "A target group can have a maximum of 254 targets.", Rejected},
		{codes.NotFound, "", NotFound},
		{codes.Unavailable, "quota", Unknown},
		{codes.DeadlineExceeded, "", Unknown},
	} {
		if got := MeaningOf(failureOf(status.Error(test.code, test.message), "role")); got != test.want {
			t.Errorf("%s %q: got %d, want %d", test.code, test.message, got, test.want)
		}
	}
}
