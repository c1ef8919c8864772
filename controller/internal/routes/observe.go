package routes

import (
	"context"
	"slices"
	"time"

	"github.com/yc-node/yc-node/controller/internal/cloud"
	"github.com/yc-node/yc-node/controller/internal/control"
	"github.com/yc-node/yc-node/controller/internal/fleet"
	"github.com/yc-node/yc-node/internal/doctor"
	"github.com/yc-node/yc-node/internal/reason"
)

type controller struct {
	env   *control.Env
	rules Rules

	tables    []table
	subnets   fleet.Subnets
	incidents control.Incidents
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
	}
	c.subnets.Learn(ctx, c.env.Cloud, m.View)
	return facts{Rules: c.rules, Moment: m, tables: c.tables, subnets: &c.subnets, incidents: c.incidents.Standing(m.Now)}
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
	for _, route := range t.written {
		if !c.rules.isOurs(route) && !slices.ContainsFunc(t.Routes, route.Equal) {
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
