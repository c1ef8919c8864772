package balancers

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/yc-node/yc-node/controller/internal/cloud"
	"github.com/yc-node/yc-node/controller/internal/cluster"
	"github.com/yc-node/yc-node/controller/internal/control"
	"github.com/yc-node/yc-node/controller/internal/fleet"
	"github.com/yc-node/yc-node/internal/reason"
	"github.com/yc-node/yc-node/pkg/keys"
)

// Controller is the controller load-balancers.
type Controller struct {
	env   *control.Env
	rules Rules

	identity control.Identity
	health   healthReader
	// lastNodes outlasts a listing that leaves a VM out.
	lastNodes map[cloud.Target]string

	// The last reading of the cloud.
	balancers []cloud.Balancer
	groups    []cloud.TargetGroup
	readErr   error
	// hasBalancers says that readErr, if any, is about the groups.
	hasBalancers bool
	subnets      fleet.Subnets
	seenSince    map[cloud.Target]time.Time
	// network is the targets', for doctor.
	network string

	isPaused   bool
	confirmErr error
	incidents  control.Incidents
	taken      map[cloud.Target]string
	takenEnds  time.Time
	histories  map[types.UID]history
	// last is for other goroutines, and is never changed once stored.
	last atomic.Pointer[layout]
}

// Observe reads the cloud after each listing, and after each write.
func (c *Controller) Observe(ctx context.Context, m control.Moment) control.Facts {
	for _, ended := range m.Ended {
		c.learn(ended, m)
	}
	if m.Now.After(c.takenEnds) {
		clear(c.taken)
	}
	if m.MustReadCloud() {
		c.read(ctx, m.Now)
	}
	c.identity.Learn(ctx, c.env, m)

	w := &world{Rules: c.rules, Moment: m, owner: c.identity.Owner, subnets: &c.subnets, readErr: cmp.Or(c.readErr, c.identity.Err), balancers: c.balancers, seenSince: c.seenSince, taken: c.taken}
	w.groups, w.beingCreated = withWritesInFlight(c.groups, m.InFlight())
	w.services, w.servicesErr = c.env.Cluster.Services.All()
	// Traffic is cut only on what the API server says now.
	if m.MustConfirmAny() || c.isPaused && m.IsNewListing {
		c.confirm(ctx, w)
	}
	if w.servicesErr != nil && len(w.services) == 0 {
		w.readErr = cmp.Or(w.readErr, w.servicesErr)
	}
	// The oldest Service comes first, and so gets the last of a quota.
	w.services = slices.SortedStableFunc(slices.Values(w.services), func(a, b *corev1.Service) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	c.remember(w.services, m)
	w.lacksOnlyGroups = c.hasBalancers && c.identity.Err == nil && w.servicesErr == nil
	w.isPaused = c.isPaused
	w.confirmErr = c.confirmErr
	w.histories = c.histories
	w.incidents = c.incidents.Standing(m.Now)
	w.ourGroups = w.findOurGroups()
	c.subnets.Learn(ctx, c.env.Cloud, m.View, c.rules.NetworkID)
	c.subnets.Learn(ctx, c.env.Cloud, m.View, w.network())
	c.recallTargets(w)
	w.derive()
	if w.readErr == nil {
		c.lookUpAddresses(ctx, w)
		c.rememberTargets(w)
		c.health.read(ctx, c.env.Cloud, w)
	}
	w.states = c.health.states
	c.network = w.targets.network
	c.last.Store(w.layout())
	return w
}

func (c *Controller) recallTargets(w *world) {
	w.lastNodes = c.lastNodes
	w.hadTarget = make(map[string]bool, len(c.lastNodes))
	for _, name := range c.lastNodes {
		w.hadTarget[name] = true
	}
}

func (c *Controller) rememberTargets(w *world) {
	c.lastNodes = make(map[cloud.Target]string, len(w.lastNodes))
	for t, name := range w.lastNodes {
		if _, isPresent := c.seenSince[t]; isPresent {
			c.lastNodes[t] = name
		}
	}
	for _, t := range w.targets.wanted {
		c.lastNodes[t.Target] = t.node.Name
	}
}

// read lists the balancers first, so that every group which one of them names is listed too.
func (c *Controller) read(ctx context.Context, now time.Time) {
	c.balancers, c.readErr = c.env.Cloud.Balancers(ctx, c.rules.FolderID)
	c.hasBalancers = c.readErr == nil
	if c.hasBalancers {
		c.groups, c.readErr = c.env.Cloud.TargetGroups(ctx, c.rules.FolderID)
	}
	if c.readErr != nil {
		c.readErr = fmt.Errorf("listing the load balancers and target groups of folder %s: %w", c.rules.FolderID, c.readErr)
		return
	}
	slices.SortFunc(c.groups, func(a, b cloud.TargetGroup) int { return strings.Compare(a.Name, b.Name) })
	seenSince := map[cloud.Target]time.Time{}
	for _, group := range c.groups {
		for _, present := range group.Targets {
			since, wasSeen := c.seenSince[present]
			if !wasSeen && c.seenSince != nil {
				since = now
			}
			seenSince[present] = since
		}
	}
	c.seenSince = seenSince
}

// withWritesInFlight adds the targets that are on their way into a group, so that none is given to a second one.
func withWritesInFlight(listed []cloud.TargetGroup, inFlight []control.Attempt) (groups []cloud.TargetGroup, beingCreated map[string]bool) {
	groups, beingCreated = slices.Clone(listed), map[string]bool{}
	for _, attempt := range inFlight {
		request, isGroup := attempt.Cloud.(cloud.WriteTargetGroup)
		if !isGroup || request.After == nil {
			continue
		}
		name := request.After.Name
		beingCreated[name] = request.Before == nil
		i := slices.IndexFunc(groups, func(group cloud.TargetGroup) bool { return group.Name == name })
		if i < 0 {
			groups = append(groups, *request.After)
			continue
		}
		arriving := slices.DeleteFunc(slices.Clone(request.After.Targets), func(t cloud.Target) bool { return slices.Contains(groups[i].Targets, t) })
		groups[i].Targets = slices.Concat(groups[i].Targets, arriving)
	}
	return groups, beingCreated
}

func (c *Controller) confirm(ctx context.Context, w *world) {
	var pause string
	pause, c.confirmErr = c.env.Cluster.Pause(ctx, keys.AnnotationPause)
	if c.confirmErr == nil {
		c.isPaused = pause != ""
	}
	if !w.MustConfirmAny() {
		return
	}
	w.isPauseConfirmed = c.confirmErr == nil
	services, err := c.env.Cluster.CurrentServices(ctx)
	c.confirmErr = cmp.Or(c.confirmErr, err)
	if err == nil {
		w.services = services
		w.areServicesConfirmed = true
	}
}

func about(service *corev1.Service) reason.Object { return cluster.About("v1", "Service", service) }
