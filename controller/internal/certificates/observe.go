package certificates

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/time/rate"
	certificatesv1 "k8s.io/api/certificates/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/yc-node/yc-node/controller/internal/cloud"
	"github.com/yc-node/yc-node/controller/internal/cluster"
	"github.com/yc-node/yc-node/controller/internal/control"
)

type controller struct {
	env   *control.Env
	rules Rules

	pending map[types.UID]*pending
	// lookups limits each node, so that one which floods us costs the cloud little and delays no other.
	lookups map[string]*rate.Limiter
}

// pending is what is known of a request that nobody has approved or denied. Its spec cannot change.
type pending struct {
	request   *cluster.CertificateRequest
	claim     claim
	malformed error
	// isSuperseded says that a later request of its kubelet has been approved. It stays so after that one is cleaned up.
	isSuperseded bool

	// askedFor is the ID of the last lookup that was answered, and foundAt when. lookedUp is nil if there was no such VM.
	askedFor  string
	foundAt   time.Time
	lookedUp  *cloud.VM
	lookupErr error
	backoff   control.Backoff
}

// Observe looks each request's VM up once, since a listing may be an interval old, and again before each approval.
func (c *controller) Observe(ctx context.Context, m control.Moment) control.Facts {
	requests, _ := c.env.Cluster.ServingRequests.All() // An approval names the version that it is for.
	f := facts{Rules: c.rules, Moment: m, requests: c.track(requests)}
	for _, p := range f.requests {
		node := m.Node(p.claim.node)
		if p.malformed != nil || node == nil || m.VMID(node) == "" {
			continue
		}
		isUnknown := p.askedFor != m.VMID(node) || p.lookupErr != nil
		if isUnknown || !m.IsPreview && m.MustConfirm(about(p, m.View)) && f.judge(p) == nil {
			c.lookUp(ctx, p, m.VMID(node), m.Now)
		}
	}
	return f
}

// track returns the pending requests, newest first, and forgets the others.
func (c *controller) track(requests []*cluster.CertificateRequest) (all []*pending) {
	byUID, lookups := map[types.UID]*pending{}, map[string]*rate.Limiter{}
	approvedAt := newestApprovals(requests)
	for _, request := range requests {
		if !isPending(request) {
			continue
		}
		p := c.pending[request.UID]
		if p == nil {
			p = &pending{}
			p.claim, p.malformed = parse(request)
		}
		p.request = request
		p.isSuperseded = p.isSuperseded || approvedAt[request.Spec.Username].After(request.CreationTimestamp.Time)
		byUID[request.UID] = p
		all = append(all, p)
		node := p.claim.node
		lookups[node] = cmp.Or(lookups[node], c.lookups[node], rate.NewLimiter(rate.Every(time.Second), 10))
	}
	c.pending = byUID
	c.lookups = lookups
	slices.SortStableFunc(all, func(a, b *pending) int { return b.request.CreationTimestamp.Compare(a.request.CreationTimestamp.Time) })
	return all
}

// newestApprovals returns when each requester made its newest request that was approved.
func newestApprovals(requests []*cluster.CertificateRequest) map[string]time.Time {
	newest := map[string]time.Time{}
	for _, request := range requests {
		isApproved := len(request.Status.Conditions) == 1 && request.Status.Conditions[0].Type == certificatesv1.CertificateApproved
		if isApproved && request.CreationTimestamp.After(newest[request.Spec.Username]) {
			newest[request.Spec.Username] = request.CreationTimestamp.Time
		}
	}
	return newest
}

func (c *controller) lookUp(ctx context.Context, p *pending, id string, now time.Time) {
	fail := func(err error) {
		p.lookupErr = err
		p.backoff = p.backoff.Failed(now, time.Second, c.env.LongestWait())
	}
	if !p.backoff.IsDue(now) {
		return
	}
	if !c.lookups[p.claim.node].AllowN(now, 1) {
		fail(errors.New("its node has made too many requests at once"))
		return
	}
	vm, err := c.env.Cloud.VM(ctx, id)
	if err != nil && cloud.MeaningOf(err) != cloud.NotFound {
		fail(fmt.Errorf("the VM %s cannot be looked up: %w", id, err))
		return
	}
	*p = pending{request: p.request, claim: p.claim, isSuperseded: p.isSuperseded, askedFor: id, foundAt: now}
	if err == nil {
		p.lookedUp = &vm
	}
}
