package cloud

import (
	"cmp"
	"context"
	"errors"
	"time"

	lbpb "github.com/yandex-cloud/go-genproto/yandex/cloud/loadbalancer/v1"
	operationpb "github.com/yandex-cloud/go-genproto/yandex/cloud/operation"

	"github.com/yc-node/yc-node/internal/reason"
	"github.com/yc-node/yc-node/pkg/cloudapi"
)

// The roles that the calls to the balancers need.
const (
	RolePrivateBalancers = "load-balancer.privateAdmin"
	RolePublicBalancers  = "load-balancer.admin, with vpc.publicAdmin,"
)

var errEmptyMask = errors.New("an update that changes nothing is not sent, since its empty mask would reset every field")

// Balancer is a network load balancer.
type Balancer struct {
	ID, Name string
	Labels   map[string]string
	Internal bool
	// Address and SubnetID are those of every listener. An empty Address is allocated.
	Address, SubnetID string
	Listeners         []Listener
	Groups            []Attachment
	// Changing is true while it is being created, started, stopped or deleted.
	Changing, Stopped, Protected bool
}

// Listener forwards one port.
type Listener struct {
	Name             string
	UDP              bool
	Port, TargetPort int64
}

// Attachment is a target group of a balancer.
type Attachment struct {
	GroupID string
	Check   Check
}

// Check is a health check. It is TCP where Path is empty, and otherwise HTTP.
type Check struct {
	Name, Path                           string
	Port                                 int64
	Interval, Timeout                    time.Duration
	HealthyThreshold, UnhealthyThreshold int64
}

// TimeToPass is how long a new target that answers takes to become healthy.
func (c Check) TimeToPass() time.Duration { return c.Interval * time.Duration(c.HealthyThreshold+1) }

// Role is what a write to the balancer needs.
func (b *Balancer) Role() string {
	if b.Internal {
		return RolePrivateBalancers
	}
	return RolePublicBalancers
}

func (c *Cloud) balancers() lbpb.NetworkLoadBalancerServiceClient {
	return lbpb.NewNetworkLoadBalancerServiceClient(c.conn)
}

// Balancers lists a folder's balancers.
func (c *Cloud) Balancers(ctx context.Context, folder string) ([]Balancer, error) {
	listed, err := cloudapi.ListAll(ctx, func(ctx context.Context, token string) (listed []Balancer, next string, err error) {
		page, err := c.balancers().List(ctx, &lbpb.ListNetworkLoadBalancersRequest{FolderId: folder, PageSize: cloudapi.PageSize, PageToken: token})
		for _, balancer := range page.GetNetworkLoadBalancers() {
			listed = append(listed, balancerOf(balancer))
		}
		return listed, page.GetNextPageToken(), err
	})
	if err != nil {
		return nil, failureOf(err, RolePrivateBalancers)
	}
	return listed, nil
}

// TargetState is how a target fares under a balancer's check.
type TargetState int

// The states. Pending is also that of a target which a balancer does not have yet.
const (
	Pending TargetState = iota
	Healthy
	Unhealthy
)

// TargetStates returns the state of each target of a balancer's group.
func (c *Cloud) TargetStates(ctx context.Context, balancerID, groupID string) (map[Target]TargetState, error) {
	reply, err := c.balancers().GetTargetStates(ctx, &lbpb.GetTargetStatesRequest{NetworkLoadBalancerId: balancerID, TargetGroupId: groupID})
	if err != nil {
		return nil, failureOf(err, RolePrivateBalancers)
	}
	states := map[Target]TargetState{}
	for _, read := range reply.GetTargetStates() {
		target := Target{read.GetSubnetId(), read.GetAddress()}
		switch status := read.GetStatus(); {
		case read.GetZoneShifted():
			states[target] = Unhealthy // It gets no traffic, whatever its check says.
		case status == lbpb.TargetState_HEALTHY:
			states[target] = Healthy
		case status == lbpb.TargetState_INITIAL:
			states[target] = Pending
		default:
			states[target] = Unhealthy
		}
	}
	return states, nil
}

// BalancerResource names a balancer as what a write is on.
func BalancerResource(name string) reason.Object { return reason.Object{Kind: "Balancer", Name: name} }

// WriteBalancer turns a balancer as it was read into another. It creates one where
// Before is nil, and deletes it where After is. It sends only the fields that differ.
type WriteBalancer struct {
	Folder        string
	Before, After *Balancer
}

// On implements Request.
func (r WriteBalancer) On() reason.Object { return BalancerResource(cmp.Or(r.Before, r.After).Name) }

// Role implements Request.
func (r WriteBalancer) Role() string { return cmp.Or(r.Before, r.After).Role() }

// Send implements Request.
func (r WriteBalancer) Send(ctx context.Context, c *Cloud) (Operation, error) {
	if r.Before != nil {
		if err := c.checkBalancer(ctx, r.Before); err != nil {
			return Operation{}, err
		}
	}
	return c.write(ctx, newKey(), r.Role(), func(ctx context.Context) (*operationpb.Operation, error) {
		if r.Before == nil {
			return c.balancers().Create(ctx, r.After.createRequest(r.Folder))
		}
		if r.After == nil {
			return c.balancers().Delete(ctx, &lbpb.DeleteNetworkLoadBalancerRequest{NetworkLoadBalancerId: r.Before.ID})
		}
		request := r.After.updateRequest(r.Before)
		if len(request.GetUpdateMask().GetPaths()) == 0 {
			return nil, errEmptyMask
		}
		return c.balancers().Update(ctx, request)
	})
}

// checkBalancer fails unless a balancer is idle, and still as it was read.
func (c *Cloud) checkBalancer(ctx context.Context, balancer *Balancer) error {
	err := checkIdle(ctx, balancer.Role(), func(ctx context.Context, token string) (operationsPage, error) {
		return c.balancers().ListOperations(ctx, &lbpb.ListNetworkLoadBalancerOperationsRequest{NetworkLoadBalancerId: balancer.ID, PageSize: cloudapi.PageSize, PageToken: token})
	})
	if err != nil {
		return err
	}
	read, err := c.balancers().Get(ctx, &lbpb.GetNetworkLoadBalancerRequest{NetworkLoadBalancerId: balancer.ID})
	if err != nil {
		return failureOf(err, balancer.Role())
	}
	current := balancerOf(read)
	if current.Address != balancer.Address || len(current.updateRequest(balancer).GetUpdateMask().GetPaths()) > 0 {
		return ErrInUse
	}
	return nil
}
