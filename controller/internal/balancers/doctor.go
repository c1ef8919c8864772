package balancers

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/yc-node/yc-node/controller/internal/control"
	"github.com/yc-node/yc-node/controller/internal/fleet"
	"github.com/yc-node/yc-node/internal/doctor"
)

// Diagnose implements control.Diagnoser.
func (c *Controller) Diagnose(ctx context.Context, report *doctor.Report, _ *fleet.View) {
	c.env.CheckOtherCCM(ctx, report)
	c.checkServiceLB(ctx, report)
	c.checkAddresses(ctx, report)
}

func (c *Controller) checkServiceLB(ctx context.Context, report *doctor.Report) {
	name, err := c.env.Cluster.ServiceLB(ctx)
	switch {
	case err != nil:
		report.Warn("servicelb", err.Error(), "On k3s, check by hand that the servers have --disable=servicelb.")
	case name != "":
		report.Warn("servicelb", "k3s's ServiceLB may still be serving: kube-system has the DaemonSet "+name, "Start the k3s servers with --disable=servicelb.")
	default:
		report.Pass("servicelb", "k3s's ServiceLB is not serving")
	}
}

// checkAddresses covers the balancers that are this cluster's, or would be adopted.
func (c *Controller) checkAddresses(ctx context.Context, report *doctor.Report) {
	services, err := c.env.Cluster.Services.All()
	if err != nil || c.readErr != nil {
		report.Skip("the load balancers", "addresses")
		return
	}
	var dynamic []string
	for _, b := range c.balancers {
		isNamedForAService := slices.ContainsFunc(services, func(service *corev1.Service) bool { return nameOf(service.UID) == b.Name })
		if b.Internal || b.Address == "" || !c.rules.owns(b.Labels) && !isNamedForAService {
			continue
		}
		isReserved, err := c.env.Cloud.IsReserved(ctx, b.Address)
		if err != nil {
			report.Warn("addresses", fmt.Sprintf("the address %s cannot be looked up: %v", b.Address, err), "Check in the console that it is static.")
			return
		}
		if !isReserved {
			dynamic = append(dynamic, b.Address)
		}
	}
	if len(dynamic) == 0 {
		report.Pass("addresses", "no load balancer has a dynamic public address")
		return
	}
	report.Warn("addresses", "these are dynamic, and would be lost with their load balancers: "+control.Some(dynamic),
		"Find each in `yc vpc address list`, and run `yc vpc address update --reserved=true ID`.")
}
