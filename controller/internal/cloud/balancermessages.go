package cloud

import (
	"cmp"
	"maps"
	"slices"

	lbpb "github.com/yandex-cloud/go-genproto/yandex/cloud/loadbalancer/v1"
	"google.golang.org/protobuf/types/known/durationpb"
)

func balancerOf(read *lbpb.NetworkLoadBalancer) Balancer {
	b := Balancer{
		ID: read.GetId(), Name: read.GetName(), Labels: read.GetLabels(),
		Internal: read.GetType() == lbpb.NetworkLoadBalancer_INTERNAL, Protected: read.GetDeletionProtection(),
		Stopped: read.GetStatus() == lbpb.NetworkLoadBalancer_STOPPED,
	}
	b.Changing = slices.Contains([]lbpb.NetworkLoadBalancer_Status{
		lbpb.NetworkLoadBalancer_CREATING, lbpb.NetworkLoadBalancer_STARTING, lbpb.NetworkLoadBalancer_STOPPING, lbpb.NetworkLoadBalancer_DELETING,
	}, read.GetStatus())
	for _, listener := range read.GetListeners() {
		b.Address = cmp.Or(b.Address, listener.GetAddress())
		b.SubnetID = cmp.Or(b.SubnetID, listener.GetSubnetId())
		b.Listeners = append(b.Listeners, Listener{
			Name: listener.GetName(), UDP: listener.GetProtocol() == lbpb.Listener_UDP, Port: listener.GetPort(), TargetPort: listener.GetTargetPort(),
		})
	}
	for _, attached := range read.GetAttachedTargetGroups() {
		attachment := Attachment{GroupID: attached.GetTargetGroupId()}
		if checks := attached.GetHealthChecks(); len(checks) > 0 {
			attachment.Check = checkOf(checks[0])
		}
		b.Groups = append(b.Groups, attachment)
	}
	return b
}

func checkOf(read *lbpb.HealthCheck) Check {
	check := Check{
		Name: read.GetName(), Port: read.GetTcpOptions().GetPort(), Interval: read.GetInterval().AsDuration(), Timeout: read.GetTimeout().AsDuration(),
		HealthyThreshold: read.GetHealthyThreshold(), UnhealthyThreshold: read.GetUnhealthyThreshold(),
	}
	if options := read.GetHttpOptions(); options != nil {
		check.Port = options.GetPort()
		check.Path = cmp.Or(options.GetPath(), "/")
	}
	return check
}

func (b *Balancer) createRequest(folder string) *lbpb.CreateNetworkLoadBalancerRequest {
	request := &lbpb.CreateNetworkLoadBalancerRequest{
		FolderId: folder, Name: b.Name, Labels: b.Labels, Type: lbpb.NetworkLoadBalancer_EXTERNAL,
		ListenerSpecs: b.listenerSpecs(), AttachedTargetGroups: b.attachedGroups(),
	}
	if b.Internal {
		request.Type = lbpb.NetworkLoadBalancer_INTERNAL
	}
	return request
}

func (b *Balancer) updateRequest(before *Balancer) *lbpb.UpdateNetworkLoadBalancerRequest {
	request := &lbpb.UpdateNetworkLoadBalancerRequest{NetworkLoadBalancerId: before.ID}
	var paths []string
	if !maps.Equal(before.Labels, b.Labels) {
		request.Labels = b.Labels
		paths = append(paths, "labels")
	}
	if !SameElements(before.Listeners, b.Listeners) {
		request.ListenerSpecs = b.listenerSpecs()
		paths = append(paths, "listener_specs")
	}
	if !SameElements(before.Groups, b.Groups) {
		request.AttachedTargetGroups = b.attachedGroups()
		paths = append(paths, "attached_target_groups")
	}
	request.UpdateMask = mask(paths...)
	return request
}

func (b *Balancer) listenerSpecs() []*lbpb.ListenerSpec {
	var specs []*lbpb.ListenerSpec
	for _, listener := range b.Listeners {
		spec := &lbpb.ListenerSpec{Name: listener.Name, Port: listener.Port, TargetPort: listener.TargetPort, Protocol: lbpb.Listener_TCP}
		if listener.UDP {
			spec.Protocol = lbpb.Listener_UDP
		}
		if b.Internal {
			spec.SetInternalAddressSpec(&lbpb.InternalAddressSpec{Address: b.Address, SubnetId: b.SubnetID, IpVersion: lbpb.IpVersion_IPV4})
		} else {
			spec.SetExternalAddressSpec(&lbpb.ExternalAddressSpec{Address: b.Address, IpVersion: lbpb.IpVersion_IPV4})
		}
		specs = append(specs, spec)
	}
	return specs
}

func (b *Balancer) attachedGroups() []*lbpb.AttachedTargetGroup {
	var groups []*lbpb.AttachedTargetGroup
	for _, attachment := range b.Groups {
		groups = append(groups, &lbpb.AttachedTargetGroup{TargetGroupId: attachment.GroupID, HealthChecks: []*lbpb.HealthCheck{attachment.Check.message()}})
	}
	return groups
}

func (c Check) message() *lbpb.HealthCheck {
	message := &lbpb.HealthCheck{
		Name: c.Name, Interval: durationpb.New(c.Interval), Timeout: durationpb.New(c.Timeout),
		HealthyThreshold: c.HealthyThreshold, UnhealthyThreshold: c.UnhealthyThreshold,
	}
	if c.Path == "" {
		message.SetTcpOptions(&lbpb.HealthCheck_TcpOptions{Port: c.Port})
	} else {
		message.SetHttpOptions(&lbpb.HealthCheck_HttpOptions{Port: c.Port, Path: c.Path})
	}
	return message
}
