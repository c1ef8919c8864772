package routes

import (
	"context"
	"math"

	"github.com/yc-node/yc-node/controller/internal/control"
	"github.com/yc-node/yc-node/controller/internal/fleet"
	"github.com/yc-node/yc-node/internal/reason"
)

// Plan implements control.Controller.
func (c *Controller) Plan(ctx context.Context, view *fleet.View) ([]control.Row, error) {
	c.read(ctx)
	c.subnets.Learn(ctx, c.cloud, view)
	claims := c.rules.claims(view.Nodes)
	outcomes := map[string]outcome{}
	var rows []control.Row
	for _, t := range c.tables {
		about := reason.Object{Kind: "RouteTable", Name: t.ID}
		if t.err != nil {
			warning := t.unreadable()
			warning.About = about
			rows = append(rows, control.WarningRow(warning))
			continue
		}
		d := c.rules.decide(t.RouteTable, claims, view, &c.subnets, math.MaxInt)
		if d.summary() != "" {
			rows = append(rows, control.Row{About: about, Action: "update", Change: reason.RoutesUpdated, Message: c.write(t, &d).Notice.Message})
		}
		merge(outcomes, d.outcomes, t.ID, nil)
	}
	for _, node := range view.Nodes {
		o, exists := outcomes[node.Name]
		if !exists {
			continue
		}
		if o.err != nil {
			rows = append(rows, control.WarningRow(noRoute(node, o.err)))
			continue
		}
		wanted := condition(node, outcome{isRouted: true}, c.env.Now())
		if wanted != nil && c.canJudge(node, view) {
			rows = append(rows, control.Row{About: reason.Node(node.Name, node.UID), Action: "mark-routed", Change: reason.RouteCreated, Message: wanted.Message})
		}
	}
	return rows, nil
}
