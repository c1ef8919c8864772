package balancers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/yc-node/yc-node/controller/internal/cloud"
	"github.com/yc-node/yc-node/controller/internal/control"
	"github.com/yc-node/yc-node/internal/kube"
	"github.com/yc-node/yc-node/internal/reason"
)

// carryOut is the one place that writes.
func (c *Controller) carryOut(ctx context.Context, d decision, result *control.Result) {
	result.Warnings = append(result.Warnings, d.warnings...)
	for _, ch := range d.serviceChanges {
		c.patch(ctx, ch, result)
	}
	groupsErr := c.writeGroups(ctx, d.groupChanges, result)
	for _, ch := range d.balancerChanges {
		if ch.after != nil && c.attachesGroupInFlight(ch) {
			continue
		}
		c.writes.Try(ctx, c.balancerWrite(ch))
		c.reportFailure(ch, result)
	}
	if groupsErr == nil && (len(d.groupChanges) > 0 || len(c.groupsInFlight) > 0) {
		return
	}
	for _, service := range d.lackingTargets {
		result.Warn(noTargets(service, groupsErr))
	}
}

func noTargets(service *corev1.Service, groupsErr error) reason.Notice {
	why := cmp.Or(groupsErr, errors.New("no Node can be a target. See the Nodes' Events, and check --vm-selector and --load-balancer-node-selector"))
	return warning(about(service), reason.BalancerFailed, "The Service's load balancer cannot be made: "+control.Sentence(why))
}

// writeGroups sends nothing while a group's write is in flight, since a reading does not
// show where that one's targets will be. So one write carries all that came meanwhile.
func (c *Controller) writeGroups(ctx context.Context, changes []change[cloud.TargetGroup], result *control.Result) (failure error) {
	isIdle := len(c.groupsInFlight) == 0
	for _, ch := range changes {
		write := c.groupWrite(ch)
		if c.writes.Ask(write) && isIdle {
			c.writes.Try(ctx, write)
		}
		// A NIC that is taken gets a Warning of its own, and the next write goes without it.
		if err := c.writes.Failure(write.Resource); err != nil && len(cloud.TakenTargets(err)) == 0 {
			failure = fmt.Errorf("the target group %s cannot be written: %w", ch.notice.About.Name, err)
			result.Warn(warning(ch.notice.About, reason.WriteFailed, "The load balancers' targets are out of date, since "+control.Sentence(failure)))
		}
	}
	return failure
}

// groupResource keeps a group apart from a balancer of the same name.
func groupResource(name string) string { return "group " + name }

// attachesGroupInFlight is true where a group is listed already, but may still be being created.
func (c *Controller) attachesGroupInFlight(ch change[cloud.Balancer]) bool {
	return slices.ContainsFunc(c.groups, func(group cloud.TargetGroup) bool {
		isThis := func(a cloud.Attachment) bool { return a.GroupID == group.ID }
		wasAttached := ch.before != nil && slices.ContainsFunc(ch.before.Groups, isThis)
		return !wasAttached && slices.ContainsFunc(ch.after.Groups, isThis) && c.groupsInFlight[group.Name]
	})
}

func (c *Controller) groupWrite(ch change[cloud.TargetGroup]) control.Write {
	name := ch.notice.About.Name
	return control.Write{
		Resource: groupResource(name), Role: cloud.RolePrivateBalancers, Notice: ch.notice,
		Send: func(ctx context.Context, key string) (cloud.Operation, error) {
			c.groupsInFlight[name] = ch.before == nil
			return c.cloud.WriteTargetGroup(ctx, c.rules.FolderID, ch.before, ch.after, key)
		},
		Ended: func(err error) {
			delete(c.groupsInFlight, name)
			if taken := cloud.TakenTargets(err); len(taken) > 0 {
				maps.Copy(c.taken, taken)
				c.takenEnds = c.env.Now().Add(takenForIntervals * c.env.Interval)
			}
		},
	}
}

func (c *Controller) balancerWrite(ch change[cloud.Balancer]) control.Write {
	balancer := cmp.Or(ch.before, ch.after)
	uid := ch.notice.About.UID
	return control.Write{
		Resource: balancer.Name, Role: balancer.Role(), Notice: ch.notice,
		Send: func(ctx context.Context, key string) (cloud.Operation, error) {
			return c.cloud.WriteBalancer(ctx, c.rules.FolderID, ch.before, ch.after, key)
		},
		Ended: func(err error) {
			state := c.state(uid)
			switch {
			case ch.before == nil:
				state.goneAt = time.Time{}
				isAboutAddress := cloud.IsBadRequest(err) && strings.Contains(strings.ToLower(err.Error()), "address")
				state.lostAddress = err != nil && (state.lostAddress || isAboutAddress)
			case ch.after == nil && err == nil:
				state.goneAt = c.listedAt
			}
		},
	}
}

func (c *Controller) reportFailure(ch change[cloud.Balancer], result *control.Result) {
	name := cmp.Or(ch.before, ch.after).Name
	if err := c.writes.Failure(name); err != nil {
		result.Warn(warning(ch.notice.About, reason.BalancerFailed, fmt.Sprintf("The cloud has failed to %s the load balancer %s, which is tried again: %s", ch.action, name, control.Sentence(err))))
	}
}

func (c *Controller) patch(ctx context.Context, ch change[corev1.Service], result *control.Result) {
	state := c.state(ch.before.UID)
	if state.patched != ch.before.ResourceVersion {
		state.patched = ch.before.ResourceVersion
		state.patchErr = c.cluster.PatchService(ctx, ch.after)
		if state.patchErr == nil {
			c.env.Changed(ch.notice)
			c.checkAddress(ch)
		}
	}
	if state.patchErr != nil && !kube.IsStale(state.patchErr) {
		result.Warn(warning(ch.notice.About, reason.WriteFailed, fmt.Sprintf("The Service cannot be written: %v", state.patchErr)))
	}
}

// checkAddress compares the balancer's address with the Service's, so it sees the result of any leader's write.
func (c *Controller) checkAddress(ch change[corev1.Service]) {
	before, after := publishedAddress(ch.before), publishedAddress(ch.after)
	if before != "" && after != "" && before != after {
		c.incidents.Add(warning(ch.notice.About, reason.AddressChanged, fmt.Sprintf(
			"The Service's address has changed from %s to %s. Update what points at it, and reserve the new one.", before, after)), c.env.Now())
	}
}
