package leader

import (
	"strings"
	"testing"

	coordinationv1 "k8s.io/api/coordination/v1"
)

func TestAStatusNeverMakesTheLeaseTooLongToRenew(t *testing.T) {
	for size, want := range map[int]bool{1 << 10: true, 200 << 10: false} {
		lock := &leaseLock{identity: "us", status: func() Status {
			return Status{Settings: map[string]string{"list": strings.Repeat("a", size)}}
		}}
		lease := &coordinationv1.Lease{Spec: coordinationv1.LeaseSpec{HolderIdentity: new("us")}}
		lock.publishStatus(lease)
		if got := statusOf(lease) != nil; got != want {
			t.Errorf("%d bytes: published is %t", size, got)
		}
	}
}
