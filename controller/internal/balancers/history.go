package balancers

import (
	"cmp"
	"context"
	"maps"
	"net/netip"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/yc-node/yc-node/controller/internal/cloud"
	"github.com/yc-node/yc-node/controller/internal/control"
	"github.com/yc-node/yc-node/internal/reason"
)

// createShowsWithinIntervals is how long a balancer must be missing before its Service is let go.
// A create whose reply was lost, or that an earlier leader sent, may not be listed until it ends.
const createShowsWithinIntervals = 12

// history is what only this leader remembers of a Service. Losing it costs some time, and nothing else.
type history struct {
	// goneAt is from when a listing that lacks its balancer can be believed.
	goneAt time.Time
	// lostAddress is one that the cloud has released, and lookUp when to ask that next.
	lostAddress string
	lookUp      control.Backoff
	// hasLostBalancer says that we have deleted its balancer, so its finalizer is ours to remove even if it is not served.
	hasLostBalancer bool
	// isUpdateRefused is true from a failed update of its balancer until a write succeeds.
	isUpdateRefused bool
	// published is the address that it had at the last pass.
	published string
}

// learn takes what only a write's result can tell.
func (c *Controller) learn(ended control.Attempt, m control.Moment) {
	if taken := cloud.TakenTargets(ended.Err); len(taken) > 0 {
		maps.Copy(c.taken, taken)
		c.takenEnds = m.Now.Add(m.LongestWait())
	}
	request, isBalancer := ended.Cloud.(cloud.WriteBalancer)
	if !isBalancer {
		return
	}
	uid := types.UID(cmp.Or(request.Before, request.After).Labels[labelService])
	h := c.histories[uid]
	meaning := cloud.MeaningOf(ended.Err)
	switch {
	case request.Before == nil:
		h.goneAt = time.Time{}
	case request.After == nil && ended.Err == nil:
		h.goneAt = m.ListedAt
	case request.After != nil && meaning != cloud.Contended && meaning != cloud.Throttled:
		h.isUpdateRefused = ended.Err != nil
	}
	h.hasLostBalancer = request.After == nil
	c.histories[uid] = h
}

// lookUpAddresses asks whether a public address that no balancer has is gone for good. Any other is asked for
// again, since it may be reserved, or its balancer may be in another folder or still letting go of it.
func (c *Controller) lookUpAddresses(ctx context.Context, w *world) {
	isListed := map[string]bool{}
	for _, balancer := range w.balancers {
		isListed[balancer.Address] = true
	}
	lookups := 0
	for _, service := range w.services {
		h := c.histories[service.UID]
		address, err := netip.ParseAddr(h.published)
		switch {
		case err != nil || address.IsPrivate() || isListed[h.published] || !wantsBalancer(service) || !c.rules.serves(service):
			h.lookUp = control.Backoff{}
		case h.lostAddress != h.published && h.lookUp.IsDue(w.Now) && lookups < mostEarlyReads:
			lookups++
			h.lookUp = h.lookUp.Failed(w.Now, w.Intervals(1), w.LongestWait())
			if _, err := c.env.Cloud.IsReserved(ctx, h.published); cloud.MeaningOf(err) == cloud.NotFound {
				h.lostAddress = h.published
			}
		}
		c.histories[service.UID] = h
	}
}

// remember drops the histories of Services that are gone. It compares addresses between
// passes, so that it sees a change whichever write made it.
func (c *Controller) remember(services []*corev1.Service, m control.Moment) {
	histories := map[types.UID]history{}
	for _, service := range services {
		h, address := c.histories[service.UID], publishedAddress(service)
		if h.published != "" && address != "" && address != h.published && c.rules.serves(service) {
			c.incidents.Add(control.Warning(about(service), reason.AddressChanged,
				"The Service's address has changed from %s to %s. Update what points at it, and reserve the new one.", h.published, address), m.Now)
		}
		h.published = address
		switch {
		case wantsBalancer(service) || !hasFinalizer(service):
			h.goneAt = time.Time{}
		case h.goneAt.IsZero():
			h.goneAt = m.Now.Add(createShowsWithinIntervals * m.Interval)
		}
		histories[service.UID] = h
	}
	c.histories = histories
}
