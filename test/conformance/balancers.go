package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	lbpb "github.com/yandex-cloud/go-genproto/yandex/cloud/loadbalancer/v1"
	vpcpb "github.com/yandex-cloud/go-genproto/yandex/cloud/vpc/v1"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/fieldmaskpb"
)

func (f *folder) reuseName(ctx context.Context) (refusal, err error) {
	_, refusal = f.createGroup(ctx, name)
	return refusal, nil
}

func (f *folder) shareTarget(ctx context.Context) (refusal, err error) {
	_, refusal = f.createGroup(ctx, fmt.Sprint(name, "-", len(f.created)), f.target())
	return refusal, nil
}

func (f *folder) readTakenTarget(ctx context.Context) (outcome, error) {
	refusal, _ := f.shareTarget(ctx) // It has no other step that could fail.
	if observed, detail := slices.Concat(notValid, busy).compare(refusal); observed != recognized {
		return observed, detail
	}
	match := takenTarget.FindStringSubmatch(refusal.Error())
	if match == nil || !slices.Equal(match[1:], []string{vmAddress, f.subnetID, f.groupID}) {
		return notRecognized, fmt.Errorf("the controller expects %s#%s -> [%s], and got: %w", vmAddress, f.subnetID, f.groupID, refusal)
	}
	return recognized, nil
}

// targetState returns nil if the one target is not listed. Nothing on the VM listens on the port of its check.
func (f *folder) targetState(ctx context.Context) (*lbpb.TargetState, error) {
	reply, err := f.balancers.GetTargetStates(ctx, &lbpb.GetTargetStatesRequest{NetworkLoadBalancerId: f.balancerID, TargetGroupId: f.groupID})
	for _, state := range reply.GetTargetStates() {
		if state.GetSubnetId() == f.subnetID && state.GetAddress() == vmAddress {
			return state, nil
		}
	}
	return nil, err
}

func (f *folder) listSilentTarget(ctx context.Context) (outcome, error) {
	state, err := f.targetState(ctx)
	if state.GetStatus() == lbpb.TargetState_HEALTHY {
		return notShown, errors.New("it is called HEALTHY")
	}
	return shownIf(state != nil, err)
}

func (f *folder) awaitUnhealthy(ctx context.Context) (outcome, error) {
	deadline := time.Now().Add(f.healthTimeout)
	for {
		state, err := f.targetState(ctx)
		switch {
		case err != nil:
			return checkFailed, err
		case state.GetStatus() == lbpb.TargetState_UNHEALTHY:
			return shown, nil
		case time.Now().After(deadline):
			return notShown, fmt.Errorf("after %s it is %s", f.healthTimeout, state.GetStatus())
		}
		time.Sleep(f.pollEvery)
	}
}

func listener(address string, protocol lbpb.Listener_Protocol, port int64) *lbpb.ListenerSpec {
	spec := &lbpb.ListenerSpec{Name: strings.ToLower(fmt.Sprint(protocol, "-", port)), Protocol: protocol, Port: port, TargetPort: 30080}
	spec.SetExternalAddressSpec(&lbpb.ExternalAddressSpec{Address: address, IpVersion: lbpb.IpVersion_IPV4})
	return spec
}

func (f *folder) attachment(interval time.Duration, threshold int64) []*lbpb.AttachedTargetGroup {
	check := &lbpb.HealthCheck{
		Name: "kube-health-check", Interval: durationpb.New(interval), Timeout: durationpb.New(time.Second), HealthyThreshold: threshold, UnhealthyThreshold: threshold,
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
	return f.do(ctx, call(f.balancers.Update, &lbpb.UpdateNetworkLoadBalancerRequest{
		NetworkLoadBalancerId: f.balancerID, ListenerSpecs: specs, UpdateMask: &fieldmaskpb.FieldMask{Paths: []string{"listener_specs"}},
	}))
}

func (f *folder) setAttachment(ctx context.Context, groups []*lbpb.AttachedTargetGroup) error {
	return f.do(ctx, call(f.balancers.Update, &lbpb.UpdateNetworkLoadBalancerRequest{
		NetworkLoadBalancerId: f.balancerID, AttachedTargetGroups: groups, UpdateMask: &fieldmaskpb.FieldMask{Paths: []string{"attached_target_groups"}},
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
	return f.addressThrough(ctx, func(string) error { return f.setAttachment(ctx, f.attachment(2*time.Second, 3)) })
}

func (f *folder) lengthenInterval(ctx context.Context) (refusal, err error) {
	return f.setAttachment(ctx, f.attachment(2*time.Minute, 2)), nil
}

func (f *folder) misnameCheck(ctx context.Context) (refusal, err error) {
	groups := f.attachment(2*time.Second, 2)
	groups[0].HealthChecks[0].Name = "Not a name"
	return f.setAttachment(ctx, groups), nil
}

func secondListener(protocol lbpb.Listener_Protocol, port int64) attempt {
	return func(f *folder, ctx context.Context) (refusal, err error) {
		address, err := f.address(ctx)
		if err != nil {
			return nil, err
		}
		return f.setListeners(ctx, listener(address, lbpb.Listener_TCP, 80), listener(address, protocol, port)), nil
	}
}

// sharePort first tries UDP on a port of its own, since a folder that refuses all UDP tells nothing about a shared port.
func (f *folder) sharePort(ctx context.Context) (outcome, error) {
	refusal, err := secondListener(lbpb.Listener_UDP, 53)(f, ctx)
	switch {
	case err != nil:
		return checkFailed, err
	case refusal != nil:
		return notSeen, fmt.Errorf("UDP alone is refused too: %w", refusal)
	}
	return tried(secondListener(lbpb.Listener_UDP, 80))(f, ctx)
}

func (f *folder) sendEmptyAddress(ctx context.Context) (outcome, error) {
	return f.addressThrough(ctx, func(string) error { return f.setListeners(ctx, listener("", lbpb.Listener_TCP, 80)) })
}

func (f *folder) dropListeners(ctx context.Context) (outcome, error) {
	address, err := f.address(ctx)
	if err != nil {
		return checkFailed, err
	}
	if err := f.setListeners(ctx); err != nil {
		return checkFailed, err
	}
	observed, err := acceptance(f.setListeners(ctx, listener(address, lbpb.Listener_TCP, 80)))
	if observed == refused {
		return lost, err
	}
	return keptIf(true, err)
}

func (f *folder) findAddress(ctx context.Context, value string) (*vpcpb.Address, error) {
	request := &vpcpb.GetAddressByValueRequest{}
	request.SetExternalIpv4Address(value)
	return f.addresses.GetByValue(ctx, request)
}

func (f *folder) findDynamicAddress(ctx context.Context) (outcome, error) {
	value, err := f.address(ctx)
	if err != nil {
		return checkFailed, err
	}
	address, err := f.findAddress(ctx, value)
	if notFound.matches(err) {
		return notShown, err
	}
	return shownIf(!address.GetReserved(), err)
}

// releaseAddress deletes the balancer, once, and returns the dynamic address that it had.
func (f *folder) releaseAddress(ctx context.Context) (string, error) {
	if f.releasedAddress != "" {
		return f.releasedAddress, nil
	}
	// An earlier point may have left it with no listener.
	if err := f.setListeners(ctx, listener("", lbpb.Listener_TCP, 80)); err != nil {
		return "", err
	}
	address, err := f.address(ctx)
	if err != nil {
		return "", err
	}
	if err := f.removeEarly(ctx, f.balancerID, f.deleteBalancer); err != nil {
		return "", err
	}
	f.releasedAddress = address
	return address, nil
}

func (f *folder) findReleasedAddress(ctx context.Context) (outcome, error) {
	value, err := f.releaseAddress(ctx)
	if err != nil {
		return checkFailed, err
	}
	_, err = f.findAddress(ctx, value)
	if err == nil {
		return notRecognized, fmt.Errorf("%s is still found", value)
	}
	return notFound.compare(err)
}

// reuseAddress does what the controller does for a Service whose balancer someone has deleted.
func (f *folder) reuseAddress(ctx context.Context) (refusal, err error) {
	address, err := f.releaseAddress(ctx)
	if err != nil {
		return nil, err
	}
	_, refusal = f.createBalancer(ctx, address)
	return refusal, nil
}
