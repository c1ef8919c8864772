// Package controllers builds the controllers that are on, for the daemon and for plan alike.
package controllers

import (
	"context"
	"net/url"
	"strings"
	"time"

	"github.com/yc-node/yc-node/controller/internal/balancers"
	"github.com/yc-node/yc-node/controller/internal/certificates"
	"github.com/yc-node/yc-node/controller/internal/cloud"
	"github.com/yc-node/yc-node/controller/internal/cluster"
	"github.com/yc-node/yc-node/controller/internal/control"
	"github.com/yc-node/yc-node/controller/internal/fleet"
	"github.com/yc-node/yc-node/controller/internal/preempted"
	"github.com/yc-node/yc-node/controller/internal/reboots"
	"github.com/yc-node/yc-node/controller/internal/routes"
	"github.com/yc-node/yc-node/controller/internal/settings"
	"github.com/yc-node/yc-node/internal/reason"
)

// World is what the controllers read and write.
type World struct {
	Cluster *cluster.Cluster
	Cloud   *cloud.Cloud
	Folders []string
	// APIServer is its URL.
	APIServer string
}

// New returns the controllers that are on, with no memory. Their watches last until ctx ends.
func New(ctx context.Context, s settings.Settings, world World, changed func(reason.Notice)) []control.Named {
	env := control.Env{Changed: changed, Now: time.Now, Interval: s.Interval}
	var named []control.Named
	if s.Has(settings.Certificates) {
		rules := s.Certificates
		if server, err := url.Parse(world.APIServer); err == nil {
			rules.APIServerNames = []string{strings.ToLower(server.Hostname())}
		}
		requests := world.Cluster.WatchServingRequests(ctx)
		named = append(named, control.Named{Name: settings.Certificates, News: requests.News(),
			Controller: &certificates.Controller{Env: env, Rules: rules, Requests: requests, Cluster: world.Cluster, Cloud: world.Cloud}})
	}
	if s.Has(settings.Preempted) {
		named = append(named, control.Named{Name: settings.Preempted,
			Controller: &preempted.Controller{Env: env, Cluster: world.Cluster, Cloud: world.Cloud}})
	}
	queue := &reboots.Controller{Env: env, Rules: s.Reboots, Cluster: world.Cluster, Cloud: world.Cloud}
	if s.Has(settings.Reboots) {
		named = append(named, control.Named{Name: settings.Reboots, Controller: queue})
	}
	if s.Has(settings.Routes) {
		named = append(named, control.Named{Name: settings.Routes, Controller: routes.New(env, s.Routes, world.Cloud, world.Cluster)})
	}
	if s.Has(settings.Balancers) {
		services := world.Cluster.WatchServices(ctx)
		controller := balancers.New(env, s.BalancerRules(world.Folders), world.Cloud, world.Cluster, services)
		queue.HasDropped = controller.HasDropped
		named = append(named, control.Named{Name: settings.Balancers, News: services.News(), Controller: controller})
	}
	return named
}

// List makes one round of listings.
func (w World) List(ctx context.Context, options fleet.Options) *fleet.Inventory {
	began := time.Now()
	folders := w.Cloud.ListVMs(ctx, w.Folders)
	return fleet.NewInventory(folders, w.Cluster.Nodes.All(), options, began)
}
