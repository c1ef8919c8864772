package routes

import (
	"context"

	"github.com/yc-node/yc-node/controller/internal/fleet"
	"github.com/yc-node/yc-node/controller/internal/preflight"
	"github.com/yc-node/yc-node/internal/doctor"
)

// checkPodTraffic looks at the NICs that the routes lead to.
func (c *controller) checkPodTraffic(ctx context.Context, report *doctor.Report, view *fleet.View) {
	for _, t := range c.tables {
		if t.err != nil {
			report.Skip("the route tables", preflight.PodTraffic)
			return
		}
	}
	var nics []preflight.NodeNIC
	for _, node := range view.Nodes {
		vm := view.VM(node)
		if vm == nil {
			continue
		}
		var found preflight.NodeNIC
		for _, t := range c.tables {
			nic, err := c.subnets.NIC(vm, t.NetworkID, neverInUse)
			found = preflight.NodeNIC{Node: node.Name, NetworkID: t.NetworkID, GroupIDs: nic.SecurityGroupIDs(), Err: err}
			if err == nil {
				break
			}
		}
		nics = append(nics, found)
	}
	preflight.JudgePods(report, preflight.ReadFilters(ctx, c.env.Cloud, nics), c.rules.ClusterCIDRs)
}

// Needs implements preflight.Writer.
func (c *controller) Needs(ctx context.Context, _ *fleet.View) []preflight.Need {
	return preflight.RouteNeeds(ctx, c.env.Cloud, c.rules.TableIDs)
}
