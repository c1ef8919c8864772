package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	computepb "github.com/yandex-cloud/go-genproto/yandex/cloud/compute/v1"
	lbpb "github.com/yandex-cloud/go-genproto/yandex/cloud/loadbalancer/v1"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/fieldmaskpb"
	corev1 "k8s.io/api/core/v1"
	cloudprovider "k8s.io/cloud-provider"
)

// balancers shares its target groups among Services, splits them by subnet and size, and
// remembers them, so that a Service whose Nodes have not changed costs no call for them.
// It does only what the benchmark needs: it never changes a port, or deletes anything.
type balancers struct {
	*cloud

	mu       sync.Mutex
	groups   []*lbpb.TargetGroup
	subnetOf map[string]string
}

func (b *balancers) LoadBalancer() (cloudprovider.LoadBalancer, bool) { return b, true }

func (*balancers) GetLoadBalancerName(_ context.Context, _ string, service *corev1.Service) string {
	return cloudprovider.DefaultLoadBalancerName(service)
}

func (*balancers) EnsureLoadBalancerDeleted(context.Context, string, *corev1.Service) error {
	return cloudprovider.NotImplemented
}

func (b *balancers) find(ctx context.Context, service *corev1.Service) (*lbpb.NetworkLoadBalancer, error) {
	page, err := lbpb.NewNetworkLoadBalancerServiceClient(b.connection).List(b.signed(ctx), &lbpb.ListNetworkLoadBalancersRequest{
		FolderId: b.folder, Filter: fmt.Sprintf("name=%q", b.GetLoadBalancerName(ctx, "", service)),
	})
	if err != nil || len(page.GetNetworkLoadBalancers()) == 0 {
		return nil, err
	}
	return page.GetNetworkLoadBalancers()[0], nil
}

func (b *balancers) GetLoadBalancer(ctx context.Context, _ string, service *corev1.Service) (*corev1.LoadBalancerStatus, bool, error) {
	found, err := b.find(ctx, service)
	if len(found.GetListeners()) == 0 {
		return nil, false, err
	}
	return &corev1.LoadBalancerStatus{Ingress: []corev1.LoadBalancerIngress{{IP: found.GetListeners()[0].GetAddress()}}}, true, nil
}

func (b *balancers) EnsureLoadBalancer(ctx context.Context, _ string, service *corev1.Service, nodes []*corev1.Node) (*corev1.LoadBalancerStatus, error) {
	if err := b.UpdateLoadBalancer(ctx, "", service, nodes); err != nil {
		return nil, err
	}
	result, _, err := b.GetLoadBalancer(ctx, "", service)
	return result, err
}

func (b *balancers) UpdateLoadBalancer(ctx context.Context, _ string, service *corev1.Service, nodes []*corev1.Node) error {
	attached, err := b.syncGroups(b.signed(ctx), nodes)
	if err != nil {
		return err
	}
	found, err := b.find(ctx, service)
	if err != nil || len(found.GetAttachedTargetGroups()) == len(attached) {
		return err
	}
	ctx = b.signed(ctx)
	client := lbpb.NewNetworkLoadBalancerServiceClient(b.connection)
	if found != nil {
		return b.await(ctx)(client.Update(ctx, &lbpb.UpdateNetworkLoadBalancerRequest{
			NetworkLoadBalancerId: found.GetId(), AttachedTargetGroups: attached, UpdateMask: &fieldmaskpb.FieldMask{Paths: []string{"attached_target_groups"}},
		}))
	}
	port := service.Spec.Ports[0]
	listener := &lbpb.ListenerSpec{Name: "listener-0", Protocol: lbpb.Listener_TCP, Port: int64(port.Port), TargetPort: int64(port.NodePort)}
	return b.await(ctx)(client.Create(ctx, &lbpb.CreateNetworkLoadBalancerRequest{
		FolderId: b.folder, Name: b.GetLoadBalancerName(ctx, "", service), Type: lbpb.NetworkLoadBalancer_EXTERNAL,
		ListenerSpecs: []*lbpb.ListenerSpec{listener}, AttachedTargetGroups: attached,
	}))
}

func (b *balancers) syncGroups(ctx context.Context, nodes []*corev1.Node) ([]*lbpb.AttachedTargetGroup, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	unplaced := map[string]bool{}
	for _, node := range nodes {
		address := internalIP(node.Status.Addresses)
		unplaced[address] = true
		if b.subnetOf[address] == "" {
			if err := b.listSubnets(ctx); err != nil {
				return nil, err
			}
		}
	}
	wanted := make([][]*lbpb.Target, len(b.groups))
	for i, group := range b.groups {
		for _, target := range group.GetTargets() {
			if unplaced[target.GetAddress()] {
				wanted[i] = append(wanted[i], target)
				delete(unplaced, target.GetAddress())
			}
		}
	}
	for address := range unplaced {
		i := slices.IndexFunc(wanted, func(targets []*lbpb.Target) bool {
			return len(targets) == 0 || len(targets) < 254 && targets[0].GetSubnetId() == b.subnetOf[address]
		})
		if i < 0 {
			i = len(wanted)
			wanted = append(wanted, nil)
		}
		wanted[i] = append(wanted[i], &lbpb.Target{SubnetId: b.subnetOf[address], Address: address})
	}

	check := &lbpb.HealthCheck{Name: "check", Interval: durationpb.New(2 * time.Second), Timeout: durationpb.New(time.Second), HealthyThreshold: 2, UnhealthyThreshold: 2}
	check.SetHttpOptions(&lbpb.HealthCheck_HttpOptions{Port: 10256, Path: "/healthz"})
	var attached []*lbpb.AttachedTargetGroup
	for i, targets := range wanted {
		if err := b.writeGroup(ctx, i, targets); err != nil {
			return nil, err
		}
		attached = append(attached, &lbpb.AttachedTargetGroup{TargetGroupId: b.groups[i].GetId(), HealthChecks: []*lbpb.HealthCheck{check}})
	}
	return attached, nil
}

func (b *balancers) writeGroup(ctx context.Context, i int, targets []*lbpb.Target) error {
	client := lbpb.NewTargetGroupServiceClient(b.connection)
	if i == len(b.groups) {
		operation, err := client.Create(ctx, &lbpb.CreateTargetGroupRequest{FolderId: b.folder, Name: fmt.Sprint("bench-", i), Targets: targets})
		var created lbpb.CreateTargetGroupMetadata
		if err := cmp.Or(b.await(ctx)(operation, err), operation.GetMetadata().UnmarshalTo(&created)); err != nil {
			return err
		}
		b.groups = append(b.groups, &lbpb.TargetGroup{Id: created.GetTargetGroupId(), Targets: targets})
	}
	if slices.Equal(b.groups[i].GetTargets(), targets) {
		return nil
	}
	err := b.await(ctx)(client.Update(ctx, &lbpb.UpdateTargetGroupRequest{
		TargetGroupId: b.groups[i].GetId(), Targets: targets, UpdateMask: &fieldmaskpb.FieldMask{Paths: []string{"targets"}},
	}))
	if err == nil {
		b.groups[i].Targets = targets
	}
	return err
}

func (b *balancers) listSubnets(ctx context.Context) error {
	b.subnetOf = map[string]string{}
	request := &computepb.ListInstancesRequest{FolderId: b.folder, PageSize: 1000}
	for {
		page, err := b.compute.List(ctx, request)
		for _, vm := range page.GetInstances() {
			nic := vm.GetNetworkInterfaces()[0]
			b.subnetOf[nic.GetPrimaryV4Address().GetAddress()] = nic.GetSubnetId()
		}
		request.PageToken = page.GetNextPageToken()
		if err != nil || request.GetPageToken() == "" {
			return err
		}
	}
}
