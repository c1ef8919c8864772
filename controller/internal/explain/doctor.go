package explain

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/yc-node/yc-node/controller/internal/cloud"
	"github.com/yc-node/yc-node/controller/internal/cluster"
	"github.com/yc-node/yc-node/controller/internal/controllers"
	"github.com/yc-node/yc-node/controller/internal/fleet"
	"github.com/yc-node/yc-node/controller/internal/reboots"
	"github.com/yc-node/yc-node/controller/internal/settings"
	"github.com/yc-node/yc-node/internal/cloudconfig"
	"github.com/yc-node/yc-node/internal/doctor"
	"github.com/yc-node/yc-node/internal/kube"
	"github.com/yc-node/yc-node/internal/listing"
	"github.com/yc-node/yc-node/pkg/cloudapi"
)

// Doctor checks everything that the controllers which are on need.
func Doctor(ctx context.Context, s settings.Settings) *doctor.Report {
	report := &doctor.Report{}
	folders := s.Cloud.Diagnose(ctx, report)
	client := report.Cluster(ctx, s.Cluster, controllers.Rights(s))
	if client == nil {
		report.Skip("the API server", "listing", "leader", "warnings")
		return report
	}
	if folders == nil {
		report.Skip("the cloud", "listing")
	} else {
		checkWorld(ctx, report, s, client, folders)
	}
	if controllers.CanBePaused(s) {
		report.Pause(ctx, client, "starts, drains, restarts and deletions of load balancers")
	}
	s.Leader.Diagnose(report)
	return report
}

func checkWorld(ctx context.Context, report *doctor.Report, s settings.Settings, client *kube.Client, folders []listing.Folder) {
	conn := cloudapi.New(s.Cloud.Options)
	defer conn.Close()
	world, err := readOnlyWorld(ctx, s, client, conn)
	if err != nil {
		report.Fail("listing", err.Error(), "Give the controller the right to list Nodes.")
		return
	}
	view := fleet.NewView(world.List(ctx, s.Fleet), world.Cluster.Nodes.All())
	cloudconfig.DiagnoseListings(report, folders, view.Listings)
	tied := checkTies(report, view)
	checkSelector(report, s, view)
	if len(tied) > 0 && (s.Has(settings.Preempted) || s.Has(settings.Reboots)) {
		checkOperations(ctx, report, world, tied[0])
	}
	if s.Has(settings.Reboots) {
		checkQueue(ctx, report, s, world)
	}
	checkNetwork(ctx, report, s, world, view)
}

// checkTies returns the VMs of the Nodes that are tied.
func checkTies(report *doctor.Report, view *fleet.View) []*cloud.VM {
	var tied []*cloud.VM
	var untied []string
	for _, node := range view.Nodes {
		vm, err := view.Tie(node)
		if err == nil {
			tied = append(tied, vm)
		} else if fleet.Identity(node).NamesVM() {
			untied = append(untied, fmt.Sprintf("%s (%v)", node.Name, err))
		}
	}
	if len(untied) == 0 {
		report.Pass("ties", fmt.Sprintf("Nodes that are verified to belong to their VMs: %d", len(tied)))
	} else {
		report.Warn("ties", fmt.Sprintf("Nodes that cannot be verified to belong to their VMs: %d, such as %s", len(untied), untied[0]),
			"They get no certificate, start or restart. Name each Node after its VM's name or hostname, or end its name in -<VM ID>.")
	}
	return tied
}

func checkSelector(report *doctor.Report, s settings.Settings, view *fleet.View) {
	withNode := 0
	for _, node := range view.Nodes {
		if view.VM(node) != nil {
			withNode++
		}
	}
	others := view.SelectedCount() - withNode
	switch {
	case view.SelectedCount() == 0:
		report.Warn("vm-selector", "no VM is selected", "Check --vm-selector against `yc compute instance list`.")
	case others > 0 && len(s.Fleet.Selector) == 0:
		report.Warn("vm-selector", fmt.Sprintf("VMs with no Node: %d. Whoever has a join token can pose as one of them", others),
			"Give the cluster's VMs a label, and name it in --vm-selector.")
	default:
		report.Pass("vm-selector", fmt.Sprintf("VMs that it selects: %d", view.SelectedCount()))
	}
}

func checkOperations(ctx context.Context, report *doctor.Report, world controllers.World, vm *cloud.VM) {
	_, operationsErr := world.Cloud.PowerOperations(ctx, vm.ID)
	_, groupsErr := world.Cloud.GroupMembers(ctx, vm.FolderID)
	if err := cmp.Or(operationsErr, groupsErr); err != nil {
		cloudconfig.Fail(report, "operations", err, "Give the controller's account the role compute.operator on the folder.")
		return
	}
	report.Pass("operations", "reads operations and instance groups; the role compute.operator cannot be checked without a start or a restart")
}

func checkQueue(ctx context.Context, report *doctor.Report, s settings.Settings, world controllers.World) {
	text, _, err := world.Cluster.LoadRecord(ctx)
	var record reboots.Record
	if err == nil {
		record, err = reboots.ParseRecord(text)
	}
	if err != nil {
		report.Fail("queue", fmt.Sprintf("the ConfigMap %s cannot be read: %v", cluster.RecordName, err), reboots.RecordAdvice)
		return
	}
	for _, reboot := range record.Reboots {
		if reboot.Phase != reboots.Draining && time.Since(reboot.Since) > s.Reboots.BootTimeout {
			report.Fail("queue", fmt.Sprintf("the Node %s has been %s for longer than --boot-timeout", reboot.Node, reboot.Phase), "Its Events say what it waits for.")
			return
		}
	}
	window := "closed"
	if s.Reboots.Window.IsOpen(time.Now()) {
		window = "open"
	}
	report.Pass("queue", fmt.Sprintf("reboots under way: %d; the window is %s", len(record.Reboots), window))
}
