package routes

import (
	"cmp"
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/yc-node/yc-node/controller/internal/cloud"
	"github.com/yc-node/yc-node/controller/internal/control"
	"github.com/yc-node/yc-node/controller/internal/fleet"
	"github.com/yc-node/yc-node/internal/doctor"
	"github.com/yc-node/yc-node/internal/reason"
)

type controller struct {
	env   *control.Env
	rules Rules

	identity control.Identity
	tables   []table
	subnets  fleet.Subnets
	// subnetsReadAt has the last turn of each subnet, and subnetTurnAt the last of any.
	subnetsReadAt map[string]time.Time
	subnetTurnAt  time.Time
	sample        podSample
	incidents     control.Incidents
}

// table is what is known of one route table.
type table struct {
	cloud.RouteTable
	err error
	// written is what a write that has just ended put there, until the next reading checks it.
	written []cloud.Route
	// tooMany is the fewest routes that the quota has refused. From tooManyEnds, a raised quota is looked for.
	tooMany     int
	tooManyEnds time.Time
}

// Observe reads the tables after each listing, and after each write.
func (c *controller) Observe(ctx context.Context, m control.Moment) control.Facts {
	c.identity.Learn(ctx, c.env, m)
	for i := range c.tables {
		t := &c.tables[i]
		for _, ended := range m.Ended {
			if request, isWrite := ended.Cloud.(cloud.SetRoutes); isWrite && request.Table.ID == t.ID {
				t.learn(request, ended.Err, m)
			}
		}
		if m.MustReadCloud() {
			c.read(ctx, t, m.Now)
		}
		if t.NetworkID != "" {
			c.subnets.Learn(ctx, c.env.Cloud, m.View, t.NetworkID)
		}
	}
	if m.IsNewListing {
		c.readSubnetInTurn(ctx, m)
		c.sample.renew(ctx, c.env.Cluster, m)
	}
	return facts{
		Rules: c.rules, Moment: m, owner: c.identity.Owner, ownerErr: c.identity.Err,
		tables: c.tables, sample: c.sample, subnets: &c.subnets, incidents: c.incidents.Standing(m.Now),
	}
}

// readSubnetInTurn notices a change of a subnet's table, with reads that do not grow with the subnets.
// While one has the wrong table, every listing has a turn for such a one.
func (c *controller) readSubnetInTurn(ctx context.Context, m control.Moment) {
	inUse := c.subnetsInUse(m.View)
	for _, id := range inUse {
		c.subnetsReadAt[id] = cmp.Or(c.subnetsReadAt[id], m.Now)
	}
	c.subnetTurnAt = cmp.Or(c.subnetTurnAt, m.Now)
	if m.Now.Sub(c.subnetTurnAt) > m.Interval*11/2 {
		c.subnetTurnAt = m.Now
	} else {
		inUse = slices.DeleteFunc(inUse, func(id string) bool { return slices.Contains(c.rules.TableIDs, c.subnets.Known[id].RouteTableID) })
	}
	if len(inUse) == 0 {
		return
	}
	oldest := slices.MinFunc(inUse, func(a, b string) int { return c.subnetsReadAt[a].Compare(c.subnetsReadAt[b]) })
	if c.subnetsReadAt[oldest].Before(m.Now) {
		c.subnetsReadAt[oldest] = m.Now
		c.subnets.Read(ctx, c.env.Cloud, oldest)
	}
}

// neverInUse keeps fleet.Subnets.NIC to the subnets that can be read.
func neverInUse(cloud.NIC) bool { return false }

// subnetsInUse returns the known subnets that the Nodes' routes lead into.
func (c *controller) subnetsInUse(view *fleet.View) []string {
	inUse := sets.New[string]()
	for _, node := range view.Nodes {
		vm := view.VM(node)
		if vm == nil {
			continue
		}
		for _, t := range c.tables {
			if nic, err := c.subnets.NIC(vm, t.NetworkID, neverInUse); err == nil {
				inUse.Insert(nic.SubnetID)
			}
		}
	}
	return sets.List(inUse)
}

func (t *table) learn(request cloud.SetRoutes, err error, m control.Moment) {
	if err == nil {
		t.written = request.Routes
	}
	if cloud.MeaningOf(err) == cloud.OverQuota {
		t.tooMany = len(request.Routes)
		t.tooManyEnds = m.Now.Add(m.LongestWait())
	}
}

// read also looks for the routes of others that we wrote back. Our own are judged by the next decision.
func (c *controller) read(ctx context.Context, t *table, now time.Time) {
	var read cloud.RouteTable
	read, t.err = c.env.Cloud.RouteTable(ctx, t.ID)
	if t.err != nil {
		return
	}
	t.RouteTable = read
	rules := tableRules{Rules: c.rules, owner: c.identity.Owner}
	for _, route := range t.written {
		if !rules.isOurs(route) && !slices.ContainsFunc(t.Routes, route.Equal) {
			c.incidents.Add(control.Warning(cloud.TableResource(t.ID), reason.RouteLost,
				"The route %s to %s, which is not this cluster's, was written back to the table %s, and is now gone or changed. Put it back, unless its owner did that.",
				route.Prefix, route.NextHop, t.ID), now)
		}
	}
	t.written = nil
}

// Diagnose implements control.Diagnoser.
func (c *controller) Diagnose(ctx context.Context, report *doctor.Report, view *fleet.View) {
	c.env.CheckOtherCCM(ctx, report)
	c.checkPodTraffic(ctx, report, view)
}
