package balancers

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/yc-node/yc-node/controller/internal/cloud"
	"github.com/yc-node/yc-node/controller/internal/control"
	"github.com/yc-node/yc-node/controller/internal/fleet"
	"github.com/yc-node/yc-node/controller/internal/preflight"
	"github.com/yc-node/yc-node/internal/doctor"
)

// Diagnose implements control.Diagnoser.
func (c *Controller) Diagnose(ctx context.Context, report *doctor.Report, view *fleet.View) {
	c.env.CheckOtherCCM(ctx, report)
	c.checkServiceLB(ctx, report)
	c.checkAddresses(ctx, report)
	c.checkSecurityGroups(ctx, report, view)
}

func (c *Controller) checkSecurityGroups(ctx context.Context, report *doctor.Report, view *fleet.View) {
	services, refused, err := c.servedServices()
	if err != nil {
		report.Skip("the Services and the load balancers", preflight.HealthChecks, preflight.Clients)
		return
	}
	var targets []preflight.NodeNIC
	members := c.last.Load().members
	for _, node := range view.Nodes {
		if vm := view.VM(node); vm != nil && c.rules.isEligible(node) {
			nic, err := c.subnets.NIC(vm, c.network, func(nic cloud.NIC) bool { return members[targetAt(nic)] })
			targets = append(targets, preflight.NodeNIC{Node: node.Name, NetworkID: c.network, GroupIDs: nic.SecurityGroupIDs(), Err: err})
		}
	}
	filters := preflight.ReadFilters(ctx, c.env.Cloud, targets)
	switch {
	case len(services) > 0:
		preflight.JudgeServices(report, filters, services)
	case c.rules.CheckNodePort:
		preflight.JudgeBeforeServices(report, filters, 0, c.isPublicByDefault())
	default:
		preflight.JudgeBeforeServices(report, filters, kubeProxyHealthPort, c.isPublicByDefault())
	}
	if len(refused) > 0 {
		report.LeaveUnchecked(preflight.Clients, "these Services are refused, so their ports are not checked: "+control.Some(refused),
			"`yc-node-controller plan` says why they are.")
	}
}

func (c *Controller) isPublicByDefault() bool { return c.rules.DefaultSubnetID == "" }

// servedServices has only the names of those that are refused. Such a Service may have
// asked to be private, so no advice may open its ports.
func (c *Controller) servedServices() (served []preflight.Service, refused []string, err error) {
	services, err := c.env.Cluster.Services.All()
	if err != nil || c.readErr != nil {
		return nil, nil, cmp.Or(err, c.readErr)
	}
	for _, service := range services {
		if !wantsBalancer(service) || !c.rules.serves(service) {
			continue
		}
		name := service.Namespace + "/" + service.Name
		wanted, err := c.rules.requestOf(service, c.network)
		if err != nil {
			refused = append(refused, name)
			continue
		}
		// A live balancer keeps its type, whatever the Service asks for now.
		staysInternal := slices.ContainsFunc(c.balancers, func(b cloud.Balancer) bool {
			return b.Internal && (b.Labels[labelService] == string(service.UID) || b.Name == nameOf(service.UID))
		})
		served = append(served, preflight.Service{
			Name: name, IsPublic: wanted.subnetID == "" && !staysInternal, IsLocal: service.Spec.HealthCheckNodePort != 0,
			CheckPort: wanted.check.Port, Listeners: wanted.listeners,
		})
	}
	return served, refused, nil
}

// Needs implements preflight.Writer. With no Service to go by, it takes the default type.
func (c *Controller) Needs(ctx context.Context, _ *fleet.View) []preflight.Need {
	services, _, _ := c.servedServices() // The check load-balancers reports the error.
	isPublic := slices.ContainsFunc(services, func(s preflight.Service) bool { return s.IsPublic })
	if len(services) == 0 {
		isPublic = c.isPublicByDefault()
	}
	return preflight.BalancerNeeds(ctx, c.env.Cloud, c.rules.FolderID, c.network, isPublic)
}

func (c *Controller) checkServiceLB(ctx context.Context, report *doctor.Report) {
	name, err := c.env.Cluster.ServiceLB(ctx)
	switch {
	case err != nil:
		report.Warn("servicelb", err.Error(), "On k3s, check by hand that the servers have --disable=servicelb.")
	case name != "":
		report.Warn("servicelb", "k3s's ServiceLB may still be serving: kube-system has the DaemonSet "+name,
			"Start the k3s servers with --disable=servicelb, and then delete the svclb DaemonSets, which k3s leaves behind.")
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
		if b.Internal || b.Address == "" || c.identity.Read(b.Labels) != cloud.Ours && !isNamedForAService {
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
