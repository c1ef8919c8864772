package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"
	lbpb "github.com/yandex-cloud/go-genproto/yandex/cloud/loadbalancer/v1"
	operationpb "github.com/yandex-cloud/go-genproto/yandex/cloud/operation"
	vpcpb "github.com/yandex-cloud/go-genproto/yandex/cloud/vpc/v1"
	"google.golang.org/grpc/codes"
	grpcmetadata "google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/fieldmaskpb"

	"github.com/yc-node/yc-node/pkg/cloudapi"
)

// outcome is what a cloud did.
type outcome string

const (
	accepted outcome = "accepted"
	refused  outcome = "refused"
	kept     outcome = "kept"
	lost     outcome = "lost"
	// unknown means that the check itself failed.
	unknown outcome = "unknown"
)

// point is one thing that the fake assumes. The error of its check says more about the outcome.
type point struct {
	name string
	fake outcome
	// isReliedOn is false where the controller is right whatever the cloud does.
	isReliedOn bool
	check      func(*folder, context.Context) (outcome, error)
}

// points run in order. Those that may lose the balancer's address come last.
func points() []point {
	return []point{
		{"A route with our labels, of 63 characters", accepted, true, routeLabeled(strings.Repeat("a", 63))},
		{"A route's label with dots", refused, false, routeLabeled("vm.ru-central1.internal")},
		{"A route's label of 64 characters", refused, false, routeLabeled(strings.Repeat("a", 64))},
		{"A second write to a busy table", refused, false, (*folder).writeTwice},
		{"An operation, in its table's list as soon as it is sent", kept, true, (*folder).listOperation},
		{"The first operation, when its idempotency key is sent again", kept, false, (*folder).repeatKey},
		{"A table's labels, through an update of its routes", kept, true, tableLabels("static_routes")},
		{"A table's labels, through an update with no mask", lost, false, tableLabels()},
		{"A NIC in a second target group", refused, false, (*folder).shareTarget},
		{"A target that answers no check, in its balancer's target states", kept, true, (*folder).listDeadTarget},
		{"A dynamic address, through an update that names it and adds a port", kept, true, (*folder).addPort},
		{"A dynamic address, through a change of the check", kept, true, (*folder).changeCheck},
		{"Port 40000", refused, false, secondListener(lbpb.Listener_TCP, 40000)},
		{"UDP beside TCP on one port (also refused where UDP is off)", refused, false, secondListener(lbpb.Listener_UDP, 80)},
		{"A dynamic address, through an update that leaves it empty", lost, false, (*folder).sendEmptyAddress},
		{"A dynamic address, after its last listener has gone", lost, false, (*folder).dropListeners},
	}
}

func acceptance(err error) (outcome, error) {
	code := cloudapi.Code(err)
	switch {
	case err == nil:
		return accepted, nil
	case code == codes.Unavailable || code == codes.DeadlineExceeded || code == codes.Unauthenticated:
		return unknown, err
	}
	return refused, err
}

func keptIf(isKept bool, err error) (outcome, error) {
	switch {
	case err != nil:
		return unknown, err
	case isKept:
		return kept, nil
	}
	return lost, nil
}

func (f *folder) setRoute(ctx context.Context, nodeName string, mask ...string) (*operationpb.Operation, error) {
	route := &vpcpb.StaticRoute{Labels: map[string]string{"yc-node-cluster": name, "yandex.cpi.flant.com/node-role": nodeName}}
	route.SetDestinationPrefix("10.244.0.0/24")
	route.SetNextHopAddress("10.250.0.10")
	return f.tables.Update(ctx, &vpcpb.UpdateRouteTableRequest{
		RouteTableId: f.tableID, Name: name, StaticRoutes: []*vpcpb.StaticRoute{route}, UpdateMask: &fieldmaskpb.FieldMask{Paths: mask},
	})
}

func routeLabeled(value string) func(*folder, context.Context) (outcome, error) {
	return func(f *folder, ctx context.Context) (outcome, error) {
		return acceptance(f.await(ctx)(f.setRoute(ctx, value, "static_routes")))
	}
}

func (f *folder) writeTwice(ctx context.Context) (outcome, error) {
	first, err := f.setRoute(ctx, "first", "static_routes")
	secondErr := f.await(ctx)(f.setRoute(ctx, "second", "static_routes"))
	if err := f.await(ctx)(first, err); err != nil {
		return unknown, err
	}
	return acceptance(secondErr)
}

func (f *folder) listOperation(ctx context.Context) (outcome, error) {
	sent, err := f.setRoute(ctx, "listed", "static_routes")
	listed, listErr := f.tables.ListOperations(ctx, &vpcpb.ListRouteTableOperationsRequest{RouteTableId: f.tableID, PageSize: 1000})
	isListed := slices.ContainsFunc(listed.GetOperations(), func(o *operationpb.Operation) bool { return o.GetId() == sent.GetId() })
	return keptIf(isListed, cmp.Or(f.await(ctx)(sent, err), listErr))
}

func (f *folder) repeatKey(ctx context.Context) (outcome, error) {
	keyed := grpcmetadata.AppendToOutgoingContext(ctx, "idempotency-key", uuid.NewString())
	first, err := f.setRoute(keyed, "keyed", "static_routes")
	firstErr := f.await(ctx)(first, err)
	second, err := f.setRoute(keyed, "keyed", "static_routes")
	return keptIf(first.GetId() == second.GetId(), cmp.Or(firstErr, f.await(ctx)(second, err)))
}

func tableLabels(mask ...string) func(*folder, context.Context) (outcome, error) {
	return func(f *folder, ctx context.Context) (outcome, error) {
		writeErr := f.await(ctx)(f.setRoute(ctx, "masked", mask...))
		table, err := f.tables.Get(ctx, &vpcpb.GetRouteTableRequest{RouteTableId: f.tableID})
		return keptIf(len(table.GetLabels()) > 0, cmp.Or(writeErr, err))
	}
}

func (f *folder) shareTarget(ctx context.Context) (outcome, error) {
	_, err := f.createGroup(ctx, name+"-2")
	return acceptance(err)
}

// listDeadTarget relies on no VM having the group's one address.
func (f *folder) listDeadTarget(ctx context.Context) (outcome, error) {
	reply, err := f.balancers.GetTargetStates(ctx, &lbpb.GetTargetStatesRequest{NetworkLoadBalancerId: f.balancerID, TargetGroupId: f.groupID})
	states := reply.GetTargetStates()
	return keptIf(len(states) == 1 && states[0].GetSubnetId() == f.subnetID && states[0].GetStatus() != lbpb.TargetState_HEALTHY, err)
}

func listener(address string, protocol lbpb.Listener_Protocol, port int64) *lbpb.ListenerSpec {
	spec := &lbpb.ListenerSpec{Name: strings.ToLower(fmt.Sprint(protocol, "-", port)), Protocol: protocol, Port: port, TargetPort: 30080}
	spec.SetExternalAddressSpec(&lbpb.ExternalAddressSpec{Address: address, IpVersion: lbpb.IpVersion_IPV4})
	return spec
}

func (f *folder) attachment(threshold int64) []*lbpb.AttachedTargetGroup {
	check := &lbpb.HealthCheck{
		Name: "kube-health-check", Interval: durationpb.New(2 * time.Second), Timeout: durationpb.New(time.Second), HealthyThreshold: threshold, UnhealthyThreshold: threshold,
	}
	check.SetHttpOptions(&lbpb.HealthCheck_HttpOptions{Port: 10256, Path: "/healthz"})
	return []*lbpb.AttachedTargetGroup{{TargetGroupId: f.groupID, HealthChecks: []*lbpb.HealthCheck{check}}}
}

func (f *folder) address(ctx context.Context) (string, error) {
	balancer, err := f.balancers.Get(ctx, &lbpb.GetNetworkLoadBalancerRequest{NetworkLoadBalancerId: f.balancerID})
	if err != nil || len(balancer.GetListeners()) == 0 {
		return "", cmp.Or(err, errors.New("the balancer has no listener"))
	}
	return balancer.GetListeners()[0].GetAddress(), nil
}

func (f *folder) setListeners(ctx context.Context, specs ...*lbpb.ListenerSpec) error {
	return f.await(ctx)(f.balancers.Update(ctx, &lbpb.UpdateNetworkLoadBalancerRequest{
		NetworkLoadBalancerId: f.balancerID, ListenerSpecs: specs, UpdateMask: &fieldmaskpb.FieldMask{Paths: []string{"listener_specs"}},
	}))
}

// addressThrough reports whether the balancer has the same address after a change.
func (f *folder) addressThrough(ctx context.Context, change func(address string) error) (outcome, error) {
	before, err := f.address(ctx)
	if err == nil {
		err = change(before)
	}
	after, afterErr := f.address(ctx)
	return keptIf(before == after, cmp.Or(err, afterErr))
}

func (f *folder) addPort(ctx context.Context) (outcome, error) {
	return f.addressThrough(ctx, func(address string) error {
		return f.setListeners(ctx, listener(address, lbpb.Listener_TCP, 80), listener(address, lbpb.Listener_TCP, 81))
	})
}

func (f *folder) changeCheck(ctx context.Context) (outcome, error) {
	return f.addressThrough(ctx, func(string) error {
		return f.await(ctx)(f.balancers.Update(ctx, &lbpb.UpdateNetworkLoadBalancerRequest{
			NetworkLoadBalancerId: f.balancerID, AttachedTargetGroups: f.attachment(3), UpdateMask: &fieldmaskpb.FieldMask{Paths: []string{"attached_target_groups"}},
		}))
	})
}

func secondListener(protocol lbpb.Listener_Protocol, port int64) func(*folder, context.Context) (outcome, error) {
	return func(f *folder, ctx context.Context) (outcome, error) {
		address, err := f.address(ctx)
		if err != nil {
			return unknown, err
		}
		return acceptance(f.setListeners(ctx, listener(address, lbpb.Listener_TCP, 80), listener(address, protocol, port)))
	}
}

func (f *folder) sendEmptyAddress(ctx context.Context) (outcome, error) {
	return f.addressThrough(ctx, func(string) error { return f.setListeners(ctx, listener("", lbpb.Listener_TCP, 80)) })
}

func (f *folder) dropListeners(ctx context.Context) (outcome, error) {
	address, err := f.address(ctx)
	if err = cmp.Or(err, f.setListeners(ctx)); err != nil {
		return unknown, err
	}
	result, err := acceptance(f.setListeners(ctx, listener(address, lbpb.Listener_TCP, 80)))
	if result == refused {
		return lost, err
	}
	return keptIf(true, err)
}
