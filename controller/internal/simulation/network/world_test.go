package network

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/yc-node/yc-node/controller/internal/balancers"
	"github.com/yc-node/yc-node/controller/internal/cloud"
	"github.com/yc-node/yc-node/controller/internal/control"
	"github.com/yc-node/yc-node/controller/internal/fleet"
	"github.com/yc-node/yc-node/controller/internal/routes"
	"github.com/yc-node/yc-node/internal/reason"
	"github.com/yc-node/yc-node/internal/seeded"
)

const (
	interval = 10 * time.Second
	ourName  = "prod"
	// theirName is a second cluster's, and contains ours.
	theirName = "prod-2"
	finalizer = "service.kubernetes.io/load-balancer-cleanup"
	nodeLabel = "yandex.cpi.flant.com/node-role"
)

var errDown = errors.New("down")

// world is a cloud and a cluster on a fake clock, with the real controllers between them.
type world struct {
	seeded.Dice
	now    time.Time
	serial int

	machines []*machine
	services []*corev1.Service
	// cached is what the controller's cache shows while it lags, or nil.
	cached []*corev1.Service
	paused bool

	routes     []cloud.Route
	routeQuota int
	groups     []cloud.TargetGroup
	balancers  []cloud.Balancer
	operations []*operation
	// foreign has what others own, as it must stay.
	foreign map[string]string
	// orphans has the Services that vanished with no finalizer, or whose balancers were protected.
	orphans map[string]bool

	listingFails, cloudFails, apiFails bool
	// At the write that writesToFault counts down to, the reply is lost, and the leader may die.
	writesToFault int
	faultIsDeath  bool
	dead          bool
	// overQuota counts the writes that only ask whether the quota has grown.
	writes, overQuota int

	controllers []control.Controller
	inventory   *fleet.Inventory
	warnings    []reason.Notice
}

type machine struct {
	vm   cloud.VM
	node *corev1.Node
}

func (m *machine) target() cloud.Target {
	return cloud.Target{SubnetID: m.vm.NICs[0].SubnetID, Address: m.vm.NICs[0].Address.String()}
}

func (m *machine) isExcluded() bool { return m.node.Labels[corev1.LabelNodeExcludeBalancers] != "" }

// operation takes effect only as it ends. A create is not listed before then.
type operation struct {
	cloud.Operation
	resource string
	endsAt   time.Time
	apply    func() error
}

func (w *world) next(prefix string) string {
	w.serial++
	return prefix + strconv.Itoa(w.serial)
}

func (w *world) elect() {
	env := control.Env{Changed: func(reason.Notice) {}, Now: func() time.Time { return w.now }, Interval: interval}
	w.controllers = []control.Controller{
		routes.New(env, routes.Rules{Cluster: ourName, TableIDs: []string{"table"}, ClusterCIDRs: []netip.Prefix{netip.MustParsePrefix("10.244.0.0/16")}}, w, w),
		balancers.New(env, balancers.Rules{ClusterName: ourName}, w, w, w),
	}
	w.inventory, w.dead = nil, false
}

func (w *world) view() *fleet.View {
	nodes := make([]*corev1.Node, len(w.machines))
	for i, m := range w.machines {
		nodes[i] = m.node
	}
	slices.SortFunc(nodes, func(a, b *corev1.Node) int { return strings.Compare(a.Name, b.Name) })
	if w.inventory == nil || w.now.Sub(w.inventory.ListedAt) >= interval {
		folder := cloud.Folder{ID: "f"}
		for _, m := range w.machines {
			folder.VMs = append(folder.VMs, m.vm)
		}
		if w.listingFails {
			folder.VMs, folder.Err = folder.VMs[:len(folder.VMs)/2], errDown
		}
		w.inventory = fleet.NewInventory([]cloud.Folder{folder}, nodes, fleet.Options{TrustEmptyFolder: true}, w.now)
	}
	return fleet.NewView(w.inventory, nodes)
}

func (w *world) run(ticks int, tick time.Duration) {
	for range ticks {
		w.now = w.now.Add(tick)
		for _, o := range w.operations {
			if !o.Done && !w.now.Before(o.endsAt) {
				o.Done, o.Err = true, o.apply()
			}
		}
		w.warnings = nil
		view := w.view()
		for _, controller := range w.controllers {
			w.warnings = append(w.warnings, controller.Step(context.Background(), view).Warnings...)
		}
		if w.dead {
			w.elect()
		}
	}
}
