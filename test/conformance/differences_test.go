package main

import (
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/google/uuid"
	. "github.com/onsi/gomega"
	computepb "github.com/yandex-cloud/go-genproto/yandex/cloud/compute/v1"
	lbpb "github.com/yandex-cloud/go-genproto/yandex/cloud/loadbalancer/v1"
	operationpb "github.com/yandex-cloud/go-genproto/yandex/cloud/operation"
	vpcpb "github.com/yandex-cloud/go-genproto/yandex/cloud/vpc/v1"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/yc-node/yc-node/pkg/cloudapi"

	"github.com/yc-node/yc-node/test/fakecloud"
)

func failing(method string, code codes.Code) alteration {
	return func(e exchange, send func() error) error {
		if e.method == method {
			return status.Error(code, "No")
		}
		return send()
	}
}

// rewording replaces each error that has some words.
func rewording(words string, code codes.Code, message string) alteration {
	return func(_ exchange, send func() error) error {
		err := send()
		if err != nil && strings.Contains(err.Error(), words) {
			return status.Error(code, message)
		}
		return err
	}
}

// editing changes each reply of a type.
func editing[Reply any](edit func(*Reply)) alteration {
	return func(e exchange, send func() error) error {
		err := send()
		if reply, ok := e.reply.(*Reply); ok && err == nil {
			edit(reply)
		}
		return err
	}
}

func editingOperations(edit func(*operationpb.Operation)) alteration {
	return editing(func(reply *computepb.ListInstanceOperationsResponse) {
		for _, operation := range reply.GetOperations() {
			edit(operation)
		}
	})
}

// renaming gives the listed operations of one description another, and no metadata.
func renaming(from, to string) alteration {
	return editingOperations(func(operation *operationpb.Operation) {
		if operation.GetDescription() == from {
			operation.Description, operation.Metadata = to, nil
		}
	})
}

func hiding(description string) alteration {
	return editing(func(reply *computepb.ListInstanceOperationsResponse) {
		reply.Operations = slices.DeleteFunc(reply.Operations, func(o *operationpb.Operation) bool { return o.GetDescription() == description })
	})
}

func withTargetStatus(targetStatus lbpb.TargetState_Status) alteration {
	return editing(func(reply *lbpb.GetTargetStatesResponse) { reply.TargetStates[0].Status = targetStatus })
}

func refusingUUIDs(e exchange, send func() error) error {
	if request, ok := e.request.(*vpcpb.UpdateRouteTableRequest); ok {
		for _, value := range request.GetStaticRoutes()[0].GetLabels() {
			if uuid.Validate(value) == nil {
				return status.Error(codes.InvalidArgument, "Validation error")
			}
		}
	}
	return send()
}

// ignoringKeys gives the answer to a repeated restart an ID of its own, as a cloud would that restarted the VM again.
func ignoringKeys(e exchange, send func() error) error {
	if request, ok := e.request.(*operationpb.GetOperationRequest); ok {
		request.OperationId = strings.TrimSuffix(request.GetOperationId(), "-again")
	}
	err := send()
	if e.method == "InstanceService/Restart" && operationIn(e).GetDone() {
		operationIn(e).Id += "-again"
	}
	return err
}

func TestACloudThatDiffersFailsTheRun(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		name  string
		alter alteration
		// want has the beginning of each point that differs.
		want []string
	}{
		{"no table in a subnet", editing(func(s *vpcpb.Subnet) { s.RouteTableId = "" }), []string{"A subnet's route table"}},
		{"no UUID in a label", refusingUUIDs, []string{"A route with a UUID"}},
		{"a quota by another name", rewording("Quota limit", codes.ResourceExhausted, "Too many routes"), []string{"The error for a quota, of routes"}},
		{"a quota that reads as a rate limit", rewording("Quota limit", codes.ResourceExhausted, "Quota of requests"), []string{"The error for a quota, of routes"}},
		{"busy in other words", rewording("Conflicting", codes.FailedPrecondition, "Busy"), []string{"The error for a busy table", "The error for a busy VM"}},
		{"a name with another code", rewording("already exists", codes.InvalidArgument, "It already exists"), []string{"The error for a name"}},
		{"not valid with another code", rewording("health check", codes.Internal, "Bad check"), []string{"The error for a request"}},
		{"a NIC that is not named", rewording("another target group", codes.FailedPrecondition, "A target is taken"), []string{"The error for a NIC"}},
		{"another NIC", rewording("another target group", codes.FailedPrecondition, "10.0.0.1#subnet -> [group]"), []string{"The error for a NIC"}},
		{"UDP denied in general", rewording("UDP listener", codes.PermissionDenied, "Permission denied"), []string{"The error for UDP"}},
		{"an address as an IP", rewording("Address 198.", codes.NotFound, "No such IP"), []string{"The error for a new balancer"}},
		{"a silent target is healthy", withTargetStatus(lbpb.TargetState_HEALTHY), []string{"A target that answers no check, in", "A target that answers no check, as"}},
		{"a silent target stays new", withTargetStatus(lbpb.TargetState_INITIAL), []string{"A target that answers no check, as"}},
		{"every address is reserved", editing(func(a *vpcpb.Address) { a.Reserved = true }), []string{"A dynamic address, found"}},
		{"a released address is denied", rewording("Resource not found", codes.PermissionDenied, "No"), []string{"A released dynamic address"}},
		{
			"a change moves the address", editing(func(b *lbpb.NetworkLoadBalancer) {
				if len(b.GetListeners()) == 2 && b.GetListeners()[1].GetPort() == 81 && b.GetAttachedTargetGroups()[0].GetHealthChecks()[0].GetHealthyThreshold() == 2 {
					b.Listeners[0].Address = "192.0.2.1"
				}
			}),
			[]string{"A dynamic address, through an update that names it", "A dynamic address, through a change"},
		},
		{
			"no FQDN in a listing", editing(func(l *computepb.ListInstancesResponse) {
				for _, vm := range l.GetInstances() {
					vm.Fqdn = ""
				}
			}),
			[]string{"A VM's labels"},
		},
		{"a creation by another name", renaming("Create instance", "Make instance"), []string{"A creation"}},
		{"a restart by another name", renaming("Restart instance", "Reboot instance"), []string{"A restart"}},
		{"a restart that is not listed", hiding("Restart instance"), []string{"A restart", "The order"}},
		{"a stop that reads as a preemption", renaming("Stop instance", "Instance preemption processing"), []string{"A stop"}},
		{"a start by another name", renaming("Start instance", "Run instance"), []string{"A start"}},
		{"a key that is ignored", ignoringKeys, []string{"A VM's first restart"}},
		{
			"a restart moves the address", editing(func(vm *computepb.Instance) {
				vm.NetworkInterfaces[0].PrimaryV4Address.OneToOneNat = &computepb.OneToOneNat{Address: uuid.NewString()}
			}),
			[]string{"A VM's addresses"},
		},
		{
			"operations out of order", editingOperations(func(o *operationpb.Operation) {
				if o.GetDescription() == "Stop instance" {
					o.CreatedAt.Seconds += 3600
				}
			}),
			[]string{"The order"},
		},
		{"a deleted VM is denied", rewording("NotFound: Instance", codes.PermissionDenied, "No"), []string{"A deleted VM"}},
		{"a preemption by another name", renaming("Instance preemption processing", "Preempt VM"), []string{"A preemption", "Why a preemptible VM"}},
		{"a preemption that is not listed", hiding("Instance preemption processing"), []string{"Why a preemptible VM"}},
		{"a guest's stop by another name", renaming("Instance guest stop processing", "Guest stop"), []string{"A guest's shutdown"}},
		{"a crash by another name", renaming("Update instance", "VM crashed"), []string{"A crash"}},
	} {
		t.Run(test.name, func(t *testing.T) {
			tr, g := newTrial(t), NewWithT(t)
			tr.cloud.AddVM(fakecloud.Spec{}).ShutDownGuest()
			vm := tr.cloud.AddVM(fakecloud.Spec{Preemptible: true, Status: fakecloud.Stopped})
			vm.Start()
			vm.Preempt()
			tr.alter = test.alter

			out, err := tr.run(t.Context())
			var want []any
			for _, point := range test.want {
				want = append(want, HavePrefix(point))
				g.Expect(err).To(MatchError(MatchRegexp("differs and affects .*: " + point)))
			}
			g.Expect(linesOf(out, differs)).To(ConsistOf(want...))
		})
	}
}

func TestADifferenceThatIsAllowedForDoesNotFailTheRun(t *testing.T) {
	tr, g := newTrial(t), NewWithT(t)
	tr.alter = func(e exchange, send func() error) error {
		if request, ok := e.request.(*lbpb.UpdateNetworkLoadBalancerRequest); ok {
			for _, attached := range request.GetAttachedTargetGroups() {
				attached.HealthChecks[0].Interval.Seconds = 2
			}
		}
		return send()
	}
	out, err := tr.run(t.Context())
	g.Expect(err).To(Succeed())
	g.Expect(linesOf(out, allowedFor)).To(ConsistOf("A check's interval above 60 s: accepted, and in the fake refused"))
}

func TestAnErrorIsAlsoReadFromItsOperation(t *testing.T) {
	tr, g := newTrial(t), NewWithT(t)
	var failure *status.Status
	tr.alter = func(e exchange, send func() error) error {
		if request, ok := e.request.(*operationpb.GetOperationRequest); ok && request.GetOperationId() == "refused" {
			operationIn(e).SetDone(true)
			operationIn(e).SetError(failure.Proto())
			return nil
		}
		err := send()
		if err == nil || !slices.Contains([]string{"Update", "Restart"}, path.Base(e.method)) {
			return err
		}
		failure = status.New(cloudapi.Code(err), err.Error())
		operationIn(e).SetId("refused")
		return nil
	}
	out, err := tr.run(t.Context())
	g.Expect(err).To(Succeed())
	g.Expect(linesOf(out, same)).To(ContainElements("The error for a quota, of routes: recognized", "The error for a busy VM: recognized", "Port 40000: refused"))
}
