package fakecloud

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	lbpb "github.com/yandex-cloud/go-genproto/yandex/cloud/loadbalancer/v1"
	operationpb "github.com/yandex-cloud/go-genproto/yandex/cloud/operation"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
)

// PutBalancer adds or replaces a balancer with no checks, as someone else's work. It fills in the ID and the folder.
func (c *Cloud) PutBalancer(balancer *lbpb.NetworkLoadBalancer) *lbpb.NetworkLoadBalancer {
	balancer.Id = cmp.Or(balancer.GetId(), c.newID("enp"))
	balancer.FolderId = cmp.Or(balancer.GetFolderId(), DefaultFolder)
	c.edit(func(n *network) { n.balancers[balancer.GetId()] = proto.CloneOf(balancer) })
	return balancer
}

// DeleteBalancer removes one at once, as a person might.
func (c *Cloud) DeleteBalancer(id string) { c.edit(func(n *network) { delete(n.balancers, id) }) }

// Balancers returns those of DefaultFolder, which must not be changed.
func (c *Cloud) Balancers() []*lbpb.NetworkLoadBalancer {
	return inFolder(c, c.network.balancers, DefaultFolder, "")
}

func addressOf(balancer *lbpb.NetworkLoadBalancer) string {
	if listeners := balancer.GetListeners(); len(listeners) > 0 {
		return listeners[0].GetAddress()
	}
	return ""
}

func (n *network) balancerAt(address string) *lbpb.NetworkLoadBalancer {
	for _, balancer := range n.balancers {
		if address != "" && addressOf(balancer) == address {
			return balancer
		}
	}
	return nil
}

// setListeners takes the harsher readings: an empty address is always a new one, a dynamic one
// goes with its last listener, a port has one listener whatever its protocol, and ports end at 32767.
func (n *network) setListeners(balancer *lbpb.NetworkLoadBalancer, specs []*lbpb.ListenerSpec) error {
	if len(specs) > 10 {
		return invalid("A load balancer can have a maximum of 10 listeners")
	}
	isInternal := balancer.GetType() == lbpb.NetworkLoadBalancer_INTERNAL
	n.serial++
	allocated := fmt.Sprintf("198.%d.%d.%d", 18+n.serial/62500%2, n.serial/250%250, n.serial%250+1)
	if isInternal {
		allocated = fmt.Sprintf("10.250.%d.%d", n.serial/250%250, n.serial%250+1)
	}
	var listeners []*lbpb.Listener
	for _, spec := range specs {
		asked := cmp.Or(spec.GetExternalAddressSpec().GetAddress(), spec.GetInternalAddressSpec().GetAddress())
		listener := &lbpb.Listener{
			Name: spec.GetName(), Port: spec.GetPort(), TargetPort: cmp.Or(spec.GetTargetPort(), spec.GetPort()), Protocol: spec.GetProtocol(),
			Address: cmp.Or(asked, allocated), SubnetId: spec.GetInternalAddressSpec().GetSubnetId(), IpVersion: lbpb.IpVersion_IPV4,
		}
		user := n.balancerAt(asked)
		switch {
		case !namePattern.MatchString(listener.GetName()) || listener.GetPort() < 1 || listener.GetPort() > 32767:
			return invalid("Validation error: listener %q on port %d", listener.GetName(), listener.GetPort())
		case listener.GetProtocol() == lbpb.Listener_UDP && !n.limits.UDP:
			return status.Errorf(codes.PermissionDenied, "Permission denied to create UDP listener in folder %s", balancer.GetFolderId())
		case isInternal != (spec.GetInternalAddressSpec() != nil) || isInternal && n.subnets[listener.GetSubnetId()] == nil:
			return invalid("The listener %s does not fit the balancer's type, or its subnet is not found", listener.GetName())
		case user != nil && user.GetId() != balancer.GetId():
			return status.Errorf(codes.FailedPrecondition, "Address %s is in use", asked)
		case !isInternal && asked != "" && user == nil && !n.reserved[asked]:
			return status.Errorf(codes.NotFound, "Address %s not found", asked)
		}
		for _, other := range listeners {
			if other.GetName() == listener.GetName() || other.GetPort() == listener.GetPort() || other.GetAddress() != listener.GetAddress() {
				return invalid("The listeners %s and %s must share their IP, and not their name or port", other.GetName(), listener.GetName())
			}
		}
		listeners = append(listeners, listener)
	}
	balancer.Listeners = listeners
	return nil
}

func checkHealthCheck(checks []*lbpb.HealthCheck) error {
	if len(checks) != 1 {
		return invalid("A target group needs exactly one health check")
	}
	check := checks[0]
	interval, timeout := check.GetInterval().AsDuration(), check.GetTimeout().AsDuration()
	thresholds := []int64{check.GetHealthyThreshold(), check.GetUnhealthyThreshold()}
	timesFit := interval >= 2*time.Second && interval <= time.Minute && timeout >= time.Second && interval >= timeout+time.Second
	if !namePattern.MatchString(check.GetName()) || check.GetOptions() == nil || !timesFit || slices.Min(thresholds) < 2 || slices.Max(thresholds) > 10 {
		return invalid("Validation error: health check %q", check.GetName())
	}
	return nil
}

// checkBalancer also sets its status.
func (n *network) checkBalancer(balancer *lbpb.NetworkLoadBalancer) error {
	balancer.Status = lbpb.NetworkLoadBalancer_INACTIVE
	for _, attached := range balancer.GetAttachedTargetGroups() {
		group := n.groups[attached.GetTargetGroupId()]
		if group == nil || n.creating[group.GetId()] {
			return status.Errorf(codes.NotFound, "Target group %s not found", attached.GetTargetGroupId())
		}
		if err := checkHealthCheck(attached.GetHealthChecks()); err != nil {
			return err
		}
		if len(group.GetTargets()) > 0 && len(balancer.GetListeners()) > 0 {
			balancer.Status = lbpb.NetworkLoadBalancer_ACTIVE
		}
	}
	return cmp.Or(checkName(balancer, n.balancers), checkLabels(balancer.GetLabels(), labelKeyPattern))
}

type balancerService struct {
	lbpb.UnimplementedNetworkLoadBalancerServiceServer
	cloud *Cloud
}

func (s balancerService) find(ctx context.Context, id string) (*lbpb.NetworkLoadBalancer, error) {
	return find(ctx, s.cloud, s.cloud.network.balancers, id, balancerAdmins...)
}

func (s balancerService) mayWrite(ctx context.Context, folder string, kind lbpb.NetworkLoadBalancer_Type) error {
	if kind == lbpb.NetworkLoadBalancer_INTERNAL {
		return s.cloud.iam.authorize(ctx, folder, balancerAdmins...)
	}
	return cmp.Or(s.cloud.iam.authorize(ctx, folder, BalancerAdmin), s.cloud.iam.authorize(ctx, folder, PublicAdmin))
}

func (s balancerService) findToWrite(ctx context.Context, id string) (*lbpb.NetworkLoadBalancer, error) {
	found, err := s.find(ctx, id)
	if err != nil {
		return nil, err
	}
	return found, s.mayWrite(ctx, found.GetFolderId(), found.GetType())
}

func (s balancerService) Get(ctx context.Context, request *lbpb.GetNetworkLoadBalancerRequest) (*lbpb.NetworkLoadBalancer, error) {
	return answer(ctx, s.cloud, func() (*lbpb.NetworkLoadBalancer, error) { return s.find(ctx, request.GetNetworkLoadBalancerId()) })
}

func (s balancerService) List(ctx context.Context, request *lbpb.ListNetworkLoadBalancersRequest) (*lbpb.ListNetworkLoadBalancersResponse, error) {
	return answer(ctx, s.cloud, func() (*lbpb.ListNetworkLoadBalancersResponse, error) {
		all := inFolder(s.cloud, s.cloud.network.balancers, request.GetFolderId(), request.GetFilter())
		listed, next := page(s.cloud, all, request.GetPageSize(), request.GetPageToken())
		return &lbpb.ListNetworkLoadBalancersResponse{NetworkLoadBalancers: listed, NextPageToken: next}, s.cloud.iam.authorize(ctx, request.GetFolderId(), balancerAdmins...)
	})
}

func (s balancerService) ListOperations(ctx context.Context, request *lbpb.ListNetworkLoadBalancerOperationsRequest) (*lbpb.ListNetworkLoadBalancerOperationsResponse, error) {
	return answer(ctx, s.cloud, func() (*lbpb.ListNetworkLoadBalancerOperationsResponse, error) {
		_, err := s.find(ctx, request.GetNetworkLoadBalancerId())
		listed, next := page(s.cloud, s.cloud.operations.of(request.GetNetworkLoadBalancerId()), request.GetPageSize(), request.GetPageToken())
		return &lbpb.ListNetworkLoadBalancerOperationsResponse{Operations: listed, NextPageToken: next}, err
	})
}

func (s balancerService) Create(ctx context.Context, request *lbpb.CreateNetworkLoadBalancerRequest) (*operationpb.Operation, error) {
	return answer(ctx, s.cloud, func() (*operationpb.Operation, error) {
		if err := s.mayWrite(ctx, request.GetFolderId(), request.GetType()); err != nil {
			return nil, err
		}
		placeholder := &lbpb.NetworkLoadBalancer{
			Id: s.cloud.newID("enp"), FolderId: request.GetFolderId(), Name: request.GetName(), Labels: request.GetLabels(), Type: request.GetType(),
			Status: lbpb.NetworkLoadBalancer_CREATING, DeletionProtection: request.GetDeletionProtection(), AllowZonalShift: request.GetAllowZonalShift(),
		}
		metadata := &lbpb.CreateNetworkLoadBalancerMetadata{NetworkLoadBalancerId: placeholder.GetId()}
		return create(ctx, s.cloud, "balancer", s.cloud.network.balancers, placeholder, metadata, func(n *network) (*lbpb.NetworkLoadBalancer, error) {
			if len(n.balancers) >= n.limits.Balancers {
				return nil, status.Error(codes.ResourceExhausted, "Quota limit ylb.networkLoadBalancers.count exceeded")
			}
			balancer := proto.CloneOf(placeholder)
			balancer.AttachedTargetGroups = request.GetAttachedTargetGroups()
			err := n.setListeners(balancer, request.GetListenerSpecs())
			return balancer, cmp.Or(err, n.checkBalancer(balancer))
		})
	})
}

func (s balancerService) Update(ctx context.Context, request *lbpb.UpdateNetworkLoadBalancerRequest) (*operationpb.Operation, error) {
	return answer(ctx, s.cloud, func() (*operationpb.Operation, error) {
		found, err := s.findToWrite(ctx, request.GetNetworkLoadBalancerId())
		if err != nil {
			return nil, err
		}
		description := describeUpdate("balancer", found.GetName(), request.GetUpdateMask())
		return update(ctx, s.cloud, description, s.cloud.network.balancers, found, func(n *network, balancer *lbpb.NetworkLoadBalancer) error {
			var listenersErr error
			err := applyMask(request.GetUpdateMask(), map[string]func(){
				"name":                   func() { balancer.Name = request.GetName() },
				"description":            func() { balancer.Description = request.GetDescription() },
				"labels":                 func() { balancer.Labels = request.GetLabels() },
				"listener_specs":         func() { listenersErr = n.setListeners(balancer, request.GetListenerSpecs()) },
				"attached_target_groups": func() { balancer.AttachedTargetGroups = request.GetAttachedTargetGroups() },
				"deletion_protection":    func() { balancer.DeletionProtection = request.GetDeletionProtection() },
				"allow_zonal_shift":      func() { balancer.AllowZonalShift = request.GetAllowZonalShift() },
			})
			return cmp.Or(err, listenersErr, n.checkBalancer(balancer))
		})
	})
}

func (s balancerService) Delete(ctx context.Context, request *lbpb.DeleteNetworkLoadBalancerRequest) (*operationpb.Operation, error) {
	return answer(ctx, s.cloud, func() (*operationpb.Operation, error) {
		found, err := s.findToWrite(ctx, request.GetNetworkLoadBalancerId())
		if err != nil {
			return nil, err
		}
		return remove(ctx, s.cloud, "balancer", s.cloud.network.balancers, found, func(n *network) string {
			if n.balancers[found.GetId()].GetDeletionProtection() {
				return "The load balancer has deletion protection"
			}
			return ""
		})
	})
}
