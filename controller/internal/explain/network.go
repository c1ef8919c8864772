package explain

import (
	"context"
	"fmt"
	"slices"

	"github.com/yc-node/yc-node/controller/internal/balancers"
	"github.com/yc-node/yc-node/controller/internal/cluster"
	"github.com/yc-node/yc-node/controller/internal/control"
	"github.com/yc-node/yc-node/controller/internal/controllers"
	"github.com/yc-node/yc-node/controller/internal/fleet"
	"github.com/yc-node/yc-node/controller/internal/settings"
	"github.com/yc-node/yc-node/internal/doctor"
	"github.com/yc-node/yc-node/internal/reason"
)

// checkNetwork is doctor's part for routes and load-balancers.
func checkNetwork(ctx context.Context, report *doctor.Report, s settings.Settings, world controllers.World, view *fleet.View) {
	if !s.Has(settings.Routes) && !s.Has(settings.Balancers) {
		return
	}
	checkOtherCCM(ctx, report, world)
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	s.Controllers = slices.DeleteFunc(slices.Clone(s.Controllers), func(name string) bool { return name != settings.Routes && name != settings.Balancers })
	for _, controller := range controllers.New(ctx, s, world, func(reason.Notice) {}) {
		checkPlan(ctx, report, controller, view)
	}
	if s.Has(settings.Balancers) {
		checkServiceLB(ctx, report, world)
		checkAddresses(ctx, report, s.BalancerRules(world.Folders), world)
	}
}

// checkPlan makes every reading that the controller would, and reports the Warnings that it would raise.
func checkPlan(ctx context.Context, report *doctor.Report, controller control.Named, view *fleet.View) {
	rows, err := controller.Plan(ctx, view)
	if err != nil {
		report.Fail(controller.Name, err.Error(), "docs/controller.md lists the roles that it needs.")
		return
	}
	writes := len(rows)
	warnings := slices.DeleteFunc(rows, func(row control.Row) bool { return row.Warning == "" })
	switch {
	case len(warnings) == 0:
		report.Pass(controller.Name, fmt.Sprintf("reads all that it needs; writes to make: %d. The roles for writing cannot be checked without a write", writes))
	case warnings[0].Warning == reason.ReadFailed:
		report.Fail(controller.Name, warnings[0].Message, "Check the ID, and the roles in docs/controller.md.")
	default:
		report.Warn(controller.Name, fmt.Sprintf("Warnings: %d, such as for %s: %s", len(warnings), warnings[0].About.Name, warnings[0].Message), "`yc-node-controller plan` shows them all.")
	}
}

func checkOtherCCM(ctx context.Context, report *doctor.Report, world controllers.World) {
	holder, err := world.Cluster.OtherCCM(ctx)
	switch {
	case err != nil:
		report.Warn("other-ccm", err.Error(), "Check by hand that no cloud controller manager still runs.")
	case holder != "":
		report.Warn("other-ccm", fmt.Sprintf("%.80s holds the Lease %s, so a cloud controller manager may still be serving Services and routes", holder, cluster.CCMLease),
			"Stop it before the controller leaves its dry run. See docs/migration.md.")
	default:
		report.Pass("other-ccm", "no cloud controller manager leads in kube-system")
	}
}

func checkServiceLB(ctx context.Context, report *doctor.Report, world controllers.World) {
	name, err := world.Cluster.ServiceLB(ctx)
	switch {
	case err != nil:
		report.Warn("servicelb", err.Error(), "On k3s, check by hand that the servers have --disable=servicelb.")
	case name != "":
		report.Warn("servicelb", "k3s's ServiceLB may still be serving: kube-system has the DaemonSet "+name, "Start the k3s servers with --disable=servicelb.")
	default:
		report.Pass("servicelb", "k3s's ServiceLB is not serving")
	}
}

func checkAddresses(ctx context.Context, report *doctor.Report, rules balancers.Rules, world controllers.World) {
	services, servicesErr := world.Cluster.Services(ctx)
	listed, err := world.Cloud.Balancers(ctx, rules.FolderID)
	if err != nil || servicesErr != nil {
		report.Skip("the load balancers", "addresses")
		return
	}
	var dynamic []string
	for _, address := range rules.PublicAddresses(listed, services) {
		isReserved, err := world.Cloud.IsReserved(ctx, address)
		if err != nil {
			report.Warn("addresses", fmt.Sprintf("the address %s cannot be looked up: %v", address, err), "Check in the console that it is static.")
			return
		}
		if !isReserved {
			dynamic = append(dynamic, address)
		}
	}
	if len(dynamic) == 0 {
		report.Pass("addresses", "no load balancer has a dynamic public address")
		return
	}
	report.Warn("addresses", "these are dynamic, and would be lost with their load balancers: "+control.Some(dynamic),
		"Find each in `yc vpc address list`, and run `yc vpc address update --reserved=true ID`.")
}
