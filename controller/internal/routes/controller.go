package routes

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/yc-node/yc-node/controller/internal/cloud"
	"github.com/yc-node/yc-node/controller/internal/control"
	"github.com/yc-node/yc-node/controller/internal/fleet"
	"github.com/yc-node/yc-node/internal/kube"
	"github.com/yc-node/yc-node/internal/reason"
)

const (
	// conditionsPerStep lets the next write to a table go out while thousands of Nodes wait for their condition.
	conditionsPerStep = 100
	// quotaHoldsForIntervals is how long a refusal is believed, before a raised quota is looked for.
	quotaHoldsForIntervals = 30
)

// Cloud is the VPC API.
type Cloud interface {
	control.OperationReader
	control.SubnetReader
	RouteTable(ctx context.Context, id string) (cloud.RouteTable, error)
	SetRoutes(ctx context.Context, table cloud.RouteTable, routes []cloud.Route, key string) (cloud.Operation, error)
}

// Cluster is Kubernetes.
type Cluster interface {
	SetCondition(ctx context.Context, node *corev1.Node, condition corev1.NodeCondition) error
}

// Controller is the controller routes.
type Controller struct {
	env     control.Env
	rules   Rules
	cloud   Cloud
	cluster Cluster

	tables    []*table
	listedAt  time.Time
	subnets   control.Subnets
	writes    control.Writes
	incidents control.Incidents
	// refused has the Nodes whose condition could not be written since the last listing.
	refused map[string]error
}

// table is what is known of one route table.
type table struct {
	cloud.RouteTable
	err error
	// written is what a write that has just ended put there, until the next reading checks it.
	written []cloud.Route
	// tooMany is the fewest routes that the quota has refused, until tooManyEnds.
	tooMany     int
	tooManyEnds time.Time
}

// New returns a Controller with no memory.
func New(env control.Env, rules Rules, vpc Cloud, cluster Cluster) *Controller {
	c := &Controller{env: env, rules: rules, cloud: vpc, cluster: cluster, writes: control.Writes{Env: env, Cloud: vpc}, refused: map[string]error{}}
	for _, id := range rules.TableIDs {
		c.tables = append(c.tables, &table{RouteTable: cloud.RouteTable{ID: id}})
	}
	return c
}

// Step gives each table one write with all its pending changes, and then each Node its condition.
func (c *Controller) Step(ctx context.Context, view *fleet.View) control.Result {
	result := control.Result{Counts: map[string]int{"routed": 0, "waiting": 0, "failed": 0}}
	mustRead := c.writes.Poll(ctx)
	isNewListing := !c.listedAt.Equal(view.ListedAt)
	if isNewListing {
		c.listedAt = view.ListedAt
		clear(c.refused)
	}
	if mustRead || isNewListing {
		c.read(ctx)
	}
	c.subnets.Learn(ctx, c.cloud, view)

	claims := c.rules.claims(view.Nodes)
	outcomes := map[string]outcome{}
	for _, t := range c.tables {
		if t.err != nil {
			result.Warn(t.unreadable())
			continue
		}
		d := c.rules.decide(t.RouteTable, claims, view, &c.subnets, t.maxRoutes(c.env.Now()))
		if d.summary() != "" {
			c.writes.Try(ctx, c.write(t, &d))
		}
		failure := c.writes.Failure(t.ID)
		if failure != nil {
			result.Warn(reason.Notice{Reason: reason.WriteFailed, Subject: t.ID, Message: fmt.Sprintf("The route table %s cannot be written: %v", t.ID, failure)})
		}
		merge(outcomes, d.outcomes, t.ID, failure)
	}
	c.report(ctx, view, outcomes, &result)
	c.incidents.Report(&result, c.env.Now())
	c.writes.Finish(&result)
	return result
}

func (c *Controller) read(ctx context.Context) {
	for _, t := range c.tables {
		var read cloud.RouteTable
		read, t.err = c.cloud.RouteTable(ctx, t.ID)
		if t.err == nil {
			t.RouteTable = read
			c.checkResult(t)
		}
	}
}

// checkResult looks for the routes of others that we wrote back. Our own are judged by the next decision.
func (c *Controller) checkResult(t *table) {
	for _, route := range t.written {
		if !c.rules.isOurs(route) && !slices.ContainsFunc(t.Routes, route.Equal) {
			c.incidents.Add(reason.Notice{Reason: reason.RouteLost, Message: fmt.Sprintf(
				"The route %s to %s, which is not this cluster's, was written back to the table %s, and is now gone or changed. Put it back, unless its owner did that.",
				route.Prefix, route.NextHop, t.ID)}, c.env.Now())
		}
	}
	t.written = nil
}

func (t *table) unreadable() reason.Notice {
	return reason.Notice{Reason: reason.ReadFailed, Subject: t.ID, Message: fmt.Sprintf("The route table %s of --route-table-id cannot be read: %v", t.ID, t.err)}
}

// maxRoutes is rule 6. The quota is shared by a whole cloud and cannot be read, so the
// room is found by halving the gap between what the table has and what was refused.
func (t *table) maxRoutes(now time.Time) int {
	if !now.Before(t.tooManyEnds) {
		return math.MaxInt
	}
	return min((len(t.Routes)+t.tooMany)/2, t.tooMany-1)
}

func (c *Controller) write(t *table, d *decision) control.Write {
	read := t.RouteTable
	return control.Write{
		Resource: t.ID, Role: cloud.RoleRoutes,
		Notice: reason.Notice{Reason: reason.RoutesUpdated, Message: fmt.Sprintf("Updated the route table %s, %s.", t.ID, d.summary())},
		Send: func(ctx context.Context, key string) (cloud.Operation, error) {
			return c.cloud.SetRoutes(ctx, read, d.routes, key)
		},
		Ended: func(err error) {
			if err == nil {
				t.written = d.routes
			}
			if cloud.IsOverQuota(err) {
				t.tooMany = len(d.routes)
				t.tooManyEnds = c.env.Now().Add(quotaHoldsForIntervals * c.env.Interval)
			}
		},
	}
}

// merge adds one table's outcomes to the others'. A Node is routed when it is in every table.
func merge(all, ofTable map[string]outcome, tableID string, failure error) {
	if cloud.IsOverQuota(failure) {
		failure = nil // A smaller write follows at once, and may still have the Node's route.
	}
	for name, o := range ofTable {
		if !o.isRouted {
			o.err = cmp.Or(o.err, failure)
		}
		if o.err != nil {
			o.err = fmt.Errorf("in the route table %s, since %w", tableID, o.err)
		}
		if earlier, exists := all[name]; exists {
			o = outcome{earlier.isRouted && o.isRouted, cmp.Or(earlier.err, o.err)}
		}
		all[name] = o
	}
}

func noRoute(node *corev1.Node, err error) reason.Notice {
	return fleet.Warning(node, reason.RouteFailed, "The Node's route cannot be kept "+control.Sentence(err))
}

// canJudge is false for a Node that is not ours, and wherever something could not be read.
func (c *Controller) canJudge(node *corev1.Node, view *fleet.View) bool {
	vm := view.VM(node)
	return vm != nil &&
		!slices.ContainsFunc(c.tables, func(t *table) bool { return t.err != nil }) &&
		!slices.ContainsFunc(vm.NICs, func(nic cloud.NIC) bool { return c.subnets.Errs[nic.SubnetID] != nil })
}

// report gives each Node its Warning and its condition.
func (c *Controller) report(ctx context.Context, view *fleet.View, outcomes map[string]outcome, result *control.Result) {
	written := 0
	for _, node := range view.Nodes {
		o, exists := outcomes[node.Name]
		switch {
		case !exists:
			continue
		case o.err != nil:
			result.Counts["failed"]++
			result.Warn(noRoute(node, o.err))
		case o.isRouted:
			result.Counts["routed"]++
		default:
			result.Counts["waiting"]++
		}
		wanted := condition(node, o, c.env.Now())
		if wanted == nil || !c.canJudge(node, view) {
			continue
		}
		if written == conditionsPerStep {
			result.WakeAt(c.env.Now())
			continue
		}
		if c.refused[node.Name] == nil {
			written++
			c.setCondition(ctx, node, *wanted, result)
		}
		if err := c.refused[node.Name]; err != nil {
			result.Warn(fleet.Warning(node, reason.WriteFailed, fmt.Sprintf("The condition %s cannot be written: %v", wanted.Type, err)))
		}
	}
}

func (c *Controller) setCondition(ctx context.Context, node *corev1.Node, wanted corev1.NodeCondition, result *control.Result) {
	err := c.cluster.SetCondition(ctx, node, wanted)
	switch {
	case kube.IsStale(err):
		result.WakeAt(c.env.Now())
	case err != nil:
		c.refused[node.Name] = err
	case wanted.Status == corev1.ConditionFalse:
		c.env.Changed(fleet.Notice(node, reason.RouteCreated, wanted.Message))
	}
}
