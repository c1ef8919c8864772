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
	"k8s.io/utils/ptr"

	"github.com/yc-node/yc-node/controller/internal/cloud"
	"github.com/yc-node/yc-node/controller/internal/control"
	"github.com/yc-node/yc-node/controller/internal/fleet"
	"github.com/yc-node/yc-node/internal/reason"
)

const (
	// createShowsWithinIntervals is how long a balancer must be missing before its Service is let go.
	// A create whose reply was lost, or that an earlier leader sent, may not be listed until it ends.
	createShowsWithinIntervals = 12
	// takenForIntervals is how long a NIC is believed to be in a group of another folder.
	takenForIntervals = 30
	// provenAfter is more than twice what the default check takes to find a new target healthy.
	provenAfter = 10 * time.Second
)

// Cloud is the Load Balancer API.
type Cloud interface {
	control.OperationReader
	control.SubnetReader
	Balancers(ctx context.Context, folder string) ([]cloud.Balancer, error)
	TargetGroups(ctx context.Context, folder string) ([]cloud.TargetGroup, error)
	WriteBalancer(ctx context.Context, folder string, before, after *cloud.Balancer, key string) (cloud.Operation, error)
	WriteTargetGroup(ctx context.Context, folder string, before, after *cloud.TargetGroup, key string) (cloud.Operation, error)
}

// Cluster is Kubernetes, past any cache.
type Cluster interface {
	Paused(ctx context.Context) (bool, error)
	Services(ctx context.Context) ([]*corev1.Service, error)
	PatchService(ctx context.Context, service *corev1.Service) error
}

// Services is the cache of Services.
type Services interface {
	All(ctx context.Context) ([]*corev1.Service, error)
}

// Controller is the controller load-balancers.
type Controller struct {
	env      control.Env
	rules    Rules
	cloud    Cloud
	cluster  Cluster
	services Services

	// The last reading of the cloud.
	balancers []cloud.Balancer
	groups    []cloud.TargetGroup
	readErr   error
	listedAt  time.Time
	subnets   control.Subnets
	// seenSince says when each target of any group was first read. It is zero for those of the first reading.
	seenSince map[cloud.Target]time.Time
	// dropped has the excluded Nodes that no more is to be done about. Other goroutines read it.
	dropped atomic.Pointer[[]types.UID]

	writes    control.Writes
	incidents control.Incidents
	// groupsInFlight has the name of each group whose write has not ended, and whether that is a create.
	groupsInFlight map[string]bool
	taken          map[cloud.Target]string
	takenEnds      time.Time
	states         map[types.UID]*serviceState
}

// serviceState is what only this leader remembers. Losing it costs some time, and nothing else.
type serviceState struct {
	// patched is the version that was last patched, which the cache may still show.
	patched  string
	patchErr error
	// goneAt is from when its balancer surely does not exist. It is zero until that is asked.
	goneAt      time.Time
	lostAddress bool
}

// New returns a Controller with no memory.
func New(env control.Env, rules Rules, api Cloud, cluster Cluster, services Services) *Controller {
	return &Controller{
		env: env, rules: rules, cloud: api, cluster: cluster, services: services,
		writes: control.Writes{Env: env, Cloud: api}, groupsInFlight: map[string]bool{}, taken: map[cloud.Target]string{}, states: map[types.UID]*serviceState{},
	}
}

func (c *Controller) state(uid types.UID) *serviceState {
	if c.states[uid] == nil {
		c.states[uid] = &serviceState{}
	}
	return c.states[uid]
}

// Step sends the next write of each object that needs one.
func (c *Controller) Step(ctx context.Context, view *fleet.View) control.Result {
	result := control.Result{Counts: map[string]int{}}
	mustRead := c.writes.Poll(ctx)
	isNewListing := !c.listedAt.Equal(view.ListedAt)
	if mustRead || isNewListing {
		c.listedAt = view.ListedAt
		c.read(ctx)
	}
	w, err := c.world(ctx, view)
	if isNewListing && err == nil {
		c.forget(w.services)
	}
	var d decision
	if err = cmp.Or(err, c.readErr); err == nil {
		d = c.decideAndConfirm(ctx, w, &result)
		c.carryOut(ctx, d, &result)
	} else {
		c.reportUnreadable(w.services, err, &result)
	}
	c.publishDropped(view, err == nil && len(d.groupChanges)+len(c.groupsInFlight) == 0 && !d.holdsExcluded)
	result.Counts["ready"] = d.ready
	result.Counts["waiting"] = d.waiting
	c.incidents.Report(&result, c.env.Now())
	c.writes.Finish(&result)
	return result
}

// read lists the balancers first, so that every group which one of them names is listed too.
func (c *Controller) read(ctx context.Context) {
	c.balancers, c.readErr = c.cloud.Balancers(ctx, c.rules.FolderID)
	if c.readErr == nil {
		c.groups, c.readErr = c.cloud.TargetGroups(ctx, c.rules.FolderID)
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
				since = c.env.Now()
			}
			seenSince[present] = since
		}
	}
	c.seenSince = seenSince
}

func (c *Controller) isProven(target cloud.Target) bool {
	since, isPresent := c.seenSince[target]
	return isPresent && c.env.Now().Sub(since) >= provenAfter
}

// HasDropped reports whether the balancers have caught up with a Node's exclusion. Any goroutine may call it.
func (c *Controller) HasDropped(node types.UID) bool {
	return slices.Contains(ptr.Deref(c.dropped.Load(), nil), node)
}

func (c *Controller) publishDropped(view *fleet.View, areGroupsAtRest bool) {
	var dropped []types.UID
	for _, node := range view.Nodes {
		if areGroupsAtRest && !c.rules.isEligible(node) {
			dropped = append(dropped, node.UID)
		}
	}
	c.dropped.Store(&dropped)
}

func (c *Controller) world(ctx context.Context, view *fleet.View) (*world, error) {
	c.subnets.Learn(ctx, c.cloud, view)
	services, err := c.services.All(ctx)
	w := &world{
		view: view, subnets: &c.subnets, services: sorted(services), balancers: c.balancers, groups: c.groups,
		taken: c.taken, lostAddresses: map[types.UID]bool{}, isSurelyGone: c.isSurelyGone, isProven: c.isProven,
	}
	for uid, state := range c.states {
		w.lostAddresses[uid] = state.lostAddress
	}
	return w, err
}

// sorted puts the oldest Service first, which so gets the last of a quota.
func sorted(services []*corev1.Service) []*corev1.Service {
	slices.SortFunc(services, func(a, b *corev1.Service) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.UID, b.UID))
	})
	return services
}

// forget drops what is known of Services that are gone, and lets what was refused be tried again.
func (c *Controller) forget(services []*corev1.Service) {
	states := map[types.UID]*serviceState{}
	for _, service := range services {
		if state := c.states[service.UID]; state != nil {
			state.patched = ""
			states[service.UID] = state
		}
	}
	c.states = states
	if c.env.Now().After(c.takenEnds) {
		clear(c.taken)
	}
}

func (c *Controller) isSurelyGone(uid types.UID) bool {
	state := c.state(uid)
	if state.goneAt.IsZero() {
		state.goneAt = c.env.Now().Add(createShowsWithinIntervals * c.env.Interval)
	}
	isBeingCreated := c.writes.InFlight(nameOf(uid))
	// By the last reading, and not by the clock: the balancer must have had time to show in it.
	return !isBeingCreated && !c.listedAt.Before(state.goneAt)
}

// decideAndConfirm decides again, on what the API server says now, before any traffic is cut.
// If that cannot be read, everything else still goes ahead.
func (c *Controller) decideAndConfirm(ctx context.Context, w *world, result *control.Result) decision {
	d := c.rules.decide(w)
	var err error
	if slices.ContainsFunc(d.balancerChanges, func(ch change[cloud.Balancer]) bool { return ch.action == actionDelete }) {
		w.paused, err = c.cluster.Paused(ctx)
	}
	if w.paused {
		d = c.rules.decide(w)
	}
	cutsTraffic := func(ch change[cloud.Balancer]) bool { return ch.action == actionDelete || ch.action == actionDetach }
	isDue := slices.ContainsFunc(d.balancerChanges, func(ch change[cloud.Balancer]) bool { return cutsTraffic(ch) && c.writes.Ask(c.balancerWrite(ch)) })
	if err == nil && isDue {
		var services []*corev1.Service
		services, err = c.cluster.Services(ctx)
		if err == nil {
			w.services = sorted(services)
			return confirmed(d, c.rules.decide(w))
		}
	}
	if err != nil {
		result.Warn(reason.Notice{Reason: reason.ReadFailed, Subject: "confirmation", Message: fmt.Sprintf("No load balancer is deleted or detached for now: %v", err)})
	}
	// One that is not due yet keeps its Warning.
	for _, ch := range d.balancerChanges {
		if cutsTraffic(ch) {
			c.writes.Ask(c.balancerWrite(ch))
			c.reportFailure(ch, result)
		}
	}
	d.balancerChanges = slices.DeleteFunc(d.balancerChanges, cutsTraffic)
	return d
}

// confirmed drops the deletions that only the second decision has, since the pause may not have been read for them.
func confirmed(first, second decision) decision {
	second.balancerChanges = slices.DeleteFunc(second.balancerChanges, func(ch change[cloud.Balancer]) bool {
		wasDecided := slices.ContainsFunc(first.balancerChanges, func(earlier change[cloud.Balancer]) bool { return earlier.notice == ch.notice })
		return ch.action == actionDelete && !wasDecided
	})
	return second
}

// reportUnreadable tells each Service that waits, since a missing role shows here first.
func (c *Controller) reportUnreadable(services []*corev1.Service, err error, result *control.Result) {
	result.Warn(reason.Notice{Reason: reason.ReadFailed, Subject: "load-balancers", Message: fmt.Sprintf("No load balancer is changed for now: %v", err)})
	for _, service := range services {
		if wantsBalancer(service) && c.rules.serves(service) && publishedAddress(service) == "" {
			result.Warn(warning(about(service), reason.BalancerFailed, fmt.Sprintf("The Service's load balancer cannot be made: %v", err)))
		}
	}
}
