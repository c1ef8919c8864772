package cloud

import (
	"cmp"
	"context"
	"maps"
	"slices"

	lbpb "github.com/yandex-cloud/go-genproto/yandex/cloud/loadbalancer/v1"
	operationpb "github.com/yandex-cloud/go-genproto/yandex/cloud/operation"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/yc-node/yc-node/internal/reason"
	"github.com/yc-node/yc-node/pkg/cloudapi"
)

// Target is a NIC, as a target group names it.
type Target struct{ SubnetID, Address string }

// TargetGroup is a set of NICs that balancers send traffic to.
type TargetGroup struct {
	ID, Name string
	Labels   map[string]string
	Targets  []Target
}

func (c *Cloud) targetGroups() lbpb.TargetGroupServiceClient {
	return lbpb.NewTargetGroupServiceClient(c.conn)
}

func targetGroupOf(read *lbpb.TargetGroup) TargetGroup {
	group := TargetGroup{ID: read.GetId(), Name: read.GetName(), Labels: read.GetLabels()}
	for _, target := range read.GetTargets() {
		group.Targets = append(group.Targets, Target{target.GetSubnetId(), target.GetAddress()})
	}
	return group
}

func targetMessages(targets []Target) []*lbpb.Target {
	messages := make([]*lbpb.Target, len(targets))
	for i, target := range targets {
		messages[i] = &lbpb.Target{SubnetId: target.SubnetID, Address: target.Address}
	}
	return messages
}

// TargetGroups lists a folder's groups.
func (c *Cloud) TargetGroups(ctx context.Context, folder string) ([]TargetGroup, error) {
	groups, err := cloudapi.ListAll(ctx, func(ctx context.Context, token string) (groups []TargetGroup, next string, err error) {
		page, err := c.targetGroups().List(ctx, &lbpb.ListTargetGroupsRequest{FolderId: folder, PageSize: cloudapi.PageSize, PageToken: token})
		for _, group := range page.GetTargetGroups() {
			groups = append(groups, targetGroupOf(group))
		}
		return groups, page.GetNextPageToken(), err
	})
	if err != nil {
		return nil, failureOf(err, RolePrivateBalancers)
	}
	return groups, nil
}

// WriteTargetGroup is WriteBalancer for a group.
type WriteTargetGroup struct {
	Folder        string
	Before, After *TargetGroup
}

// On implements Request.
func (r WriteTargetGroup) On() reason.Object { return GroupResource(cmp.Or(r.Before, r.After).Name) }

// GroupResource names a target group as what a write is on.
func GroupResource(name string) reason.Object { return reason.Object{Kind: "TargetGroup", Name: name} }

// Role implements Request.
func (WriteTargetGroup) Role() string { return RolePrivateBalancers }

// Send implements Request.
func (r WriteTargetGroup) Send(ctx context.Context, c *Cloud) (Operation, error) {
	before, after := r.Before, r.After
	if before != nil {
		if err := c.checkTargetGroup(ctx, before); err != nil {
			return Operation{}, err
		}
	}
	return c.write(ctx, newKey(), r.Role(), func(ctx context.Context) (*operationpb.Operation, error) {
		if before == nil {
			return c.targetGroups().Create(ctx, &lbpb.CreateTargetGroupRequest{
				FolderId: r.Folder, Name: after.Name, Labels: after.Labels, Targets: targetMessages(after.Targets),
			})
		}
		if after == nil {
			return c.targetGroups().Delete(ctx, &lbpb.DeleteTargetGroupRequest{TargetGroupId: before.ID})
		}
		request := &lbpb.UpdateTargetGroupRequest{TargetGroupId: before.ID, UpdateMask: mask()}
		if !maps.Equal(before.Labels, after.Labels) {
			request.Labels = after.Labels
			request.UpdateMask.Paths = append(request.UpdateMask.Paths, "labels")
		}
		if !slices.Equal(before.Targets, after.Targets) {
			request.Targets = targetMessages(after.Targets)
			request.UpdateMask.Paths = append(request.UpdateMask.Paths, "targets")
		}
		if len(request.UpdateMask.Paths) == 0 {
			return nil, errEmptyMask
		}
		return c.targetGroups().Update(ctx, request)
	})
}

// checkTargetGroup fails unless a group is idle, and still as it was read.
func (c *Cloud) checkTargetGroup(ctx context.Context, group *TargetGroup) error {
	err := checkIdle(ctx, RolePrivateBalancers, func(ctx context.Context, token string) (operationsPage, error) {
		return c.targetGroups().ListOperations(ctx, &lbpb.ListTargetGroupOperationsRequest{TargetGroupId: group.ID, PageSize: cloudapi.PageSize, PageToken: token})
	})
	if err != nil {
		return err
	}
	read, err := c.targetGroups().Get(ctx, &lbpb.GetTargetGroupRequest{TargetGroupId: group.ID})
	if err != nil {
		return failureOf(err, RolePrivateBalancers)
	}
	current := targetGroupOf(read)
	if !maps.Equal(current.Labels, group.Labels) || !SameElements(current.Targets, group.Targets) {
		return ErrInUse
	}
	return nil
}

// SameElements compares lists that have no duplicates, and whose order the cloud does not promise to keep.
func SameElements[T comparable](a, b []T) bool { return sets.New(a...).Equal(sets.New(b...)) }
