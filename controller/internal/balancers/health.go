package balancers

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/yc-node/yc-node/controller/internal/cloud"
	"github.com/yc-node/yc-node/controller/internal/control"
	"github.com/yc-node/yc-node/internal/reason"
)

// This file asks which targets pass their checks, and is rule 8.

const (
	// noHealthyIntervals is how long a balancer may have no healthy target before that is a Warning.
	noHealthyIntervals = 6
	// mostEarlyReads bounds the readings of one pass that do not wait for their turn.
	mostEarlyReads = 5
	// failingWeight brings the turn of a Service with no healthy target sooner, so that its Warning ends soon after its fault.
	failingWeight = 4
)

// states is what is known of a group's targets under one check. It stands for all balancers that check the group in that way.
type states struct {
	of               map[cloud.Target]cloud.TargetState
	healthy, pending int
	// passedAt has the first reading in which each healthy target was so. It lacks those of the very first.
	passedAt map[cloud.Target]time.Time
	// readAt is zero until it has been read. noneSince is the first of the latest readings to have no healthy target.
	readAt, noneSince time.Time

	err   error
	retry control.Backoff
}

// healthReader reads the targets' states in turns, so that reads at rest do not grow with the Services.
type healthReader struct {
	states map[cloud.Attachment]states
	turnAt time.Time
	// restsUntil keeps a cloud that fails from being asked about each Service.
	restsUntil time.Time
}

// health is a balancer's, over all its groups.
type health struct {
	healthy, pending int
	isRead           bool
	// noneSince and readAt are the span in which every reading has found no healthy target.
	noneSince, readAt time.Time
	err               error
}

func healthOf(balancer *cloud.Balancer, known map[cloud.Attachment]states) health {
	h := health{isRead: len(balancer.Groups) > 0}
	for i, attachment := range balancer.Groups {
		s := known[attachment]
		h.healthy += s.healthy
		h.pending += s.pending
		h.isRead = h.isRead && !s.readAt.IsZero()
		if s.err != nil {
			h.err = s.err
		}
		if s.noneSince.After(h.noneSince) {
			h.noneSince = s.noneSince
		}
		if i == 0 || s.readAt.Before(h.readAt) {
			h.readAt = s.readAt
		}
	}
	return h
}

// isUnsettled is true until a balancer has had no healthy target for long enough to be sure.
func (h health) isUnsettled(m control.Moment) bool {
	return h.healthy == 0 && h.readAt.Sub(h.noneSince) < m.Intervals(noHealthyIntervals)
}

// dueAt returns when a group must be read ahead of its turn. The gaps double while no target is healthy.
func (s states) dueAt(h health, m control.Moment) (at time.Time, isEarly bool) {
	if s.err != nil || s.readAt.IsZero() {
		return s.retry.At, true
	}
	failingFor := s.readAt.Sub(h.noneSince)
	return s.readAt.Add(max(failingFor, m.Intervals(1)/5)), h.healthy == 0 && failingFor < m.Intervals(noHealthyIntervals)
}

// read makes the readings that a removal needs, those that are due early, and one whose turn it is.
func (r *healthReader) read(ctx context.Context, api *cloud.Cloud, w *world) {
	kept := map[cloud.Attachment]states{}
	for _, by := range w.served {
		for _, attachment := range by.balancer.Groups {
			kept[attachment] = r.states[attachment]
		}
	}
	r.states = kept

	for _, by := range w.servedByLeavingTargets() {
		for _, attachment := range by.balancer.Groups {
			if s := r.states[attachment]; !s.isFresh(w.Moment) && s.retry.IsDue(w.Now) {
				r.ask(ctx, api, by.balancer, attachment, w.Moment)
			}
		}
	}
	r.readEarly(ctx, api, w)
	if w.IsNewListing && w.Now.Sub(r.turnAt) > w.Interval*3/2 {
		r.turnAt = w.Now
		r.takeTurn(ctx, api, w)
	}
}

func (s states) isFresh(m control.Moment) bool { return m.Now.Sub(s.readAt) < m.Intervals(1) }

func (r *healthReader) readEarly(ctx context.Context, api *cloud.Cloud, w *world) {
	reads := 0
	for _, by := range w.served {
		// A reading must not delay a new Service's address.
		if publishedAddress(by.service) == "" && !w.IsPreview && w.Attempt(about(by.service)).Err == nil {
			continue
		}
		for _, attachment := range by.balancer.Groups {
			dueAt, isEarly := r.states[attachment].dueAt(healthOf(by.balancer, r.states), w.Moment)
			if isEarly && !w.Now.Before(dueAt) && (reads < mostEarlyReads || w.IsPreview) {
				reads++
				r.ask(ctx, api, by.balancer, attachment, w.Moment)
			}
		}
	}
}

func (r *healthReader) takeTurn(ctx context.Context, api *cloud.Cloud, w *world) {
	var longest time.Duration
	var balancer *cloud.Balancer
	var chosen cloud.Attachment
	for _, by := range w.served {
		isFailing := healthOf(by.balancer, r.states).healthy == 0
		for _, attachment := range by.balancer.Groups {
			s := r.states[attachment]
			if s.readAt.IsZero() || s.err != nil {
				continue // It is read early.
			}
			waited := w.Now.Sub(s.readAt)
			if isFailing {
				waited *= failingWeight
			}
			if waited > longest {
				longest, balancer, chosen = waited, by.balancer, attachment
			}
		}
	}
	if balancer != nil {
		r.ask(ctx, api, balancer, chosen, w.Moment)
	}
}

func (r *healthReader) ask(ctx context.Context, api *cloud.Cloud, balancer *cloud.Balancer, attachment cloud.Attachment, m control.Moment) {
	if m.Now.Before(r.restsUntil) {
		return
	}
	last := r.states[attachment]
	read, err := api.TargetStates(ctx, balancer.ID, attachment.GroupID)
	if err != nil {
		last.err = err
		last.retry = last.retry.Failed(m.Now, m.Intervals(1), m.LongestWait())
		r.states[attachment] = last
		r.restsUntil = m.Now.Add(m.Intervals(1) / 2)
		return
	}
	s := states{of: read, readAt: m.Now, passedAt: map[cloud.Target]time.Time{}}
	for t, state := range read {
		switch state {
		case cloud.Healthy:
			s.healthy++
			if last.of != nil && last.of[t] != cloud.Healthy {
				s.passedAt[t] = m.Now
			} else if at, isKnown := last.passedAt[t]; isKnown {
				s.passedAt[t] = at
			}
		case cloud.Pending:
			s.pending++
		default:
		}
	}
	if s.healthy == 0 {
		s.noneSince = last.noneSince
		if s.noneSince.IsZero() {
			s.noneSince = m.Now
		}
	}
	r.states[attachment] = s
}

// judgeHealth counts a Service as ready only when a target passes its balancer's check.
func (d *decider) judgeHealth(by servedBy) {
	h := healthOf(by.balancer, d.states)
	counted := control.Row{About: about(by.service), State: stateWaiting}
	if h.healthy > 0 && h.err == nil {
		counted.State = stateReady
	}
	if h.isRead && h.err == nil {
		counted.Measure = new(float64(h.healthy))
	}
	if !h.isRead || h.isUnsettled(d.Moment) {
		counted.NextLook = d.Now.Add(d.Intervals(1) / 5)
	}
	d.add("count", counted)

	switch {
	case h.err != nil:
		row := control.Waiting(about(by.service), "It is not known whether the load balancer has a healthy target: %s", control.Sentence(h.err))
		d.add("states", d.WarnUnlessBrief(row, reason.ReadFailed))
	case !h.isRead:
		return
	}
	// Long checks take long to pass, and until then a target is neither healthy nor unhealthy.
	check := by.balancer.Groups[len(by.balancer.Groups)-1].Check
	mayStillPass := h.pending > 0 && h.readAt.Sub(h.noneSince) < d.LongestWait()+check.TimeToPass()
	if h.isRead && h.healthy == 0 && !mayStillPass && (d.IsPreview || !h.isUnsettled(d.Moment)) {
		d.warn(by.service, reason.NoHealthyTargets, "No target passes the check of the load balancer at %s, so the Service gets no traffic. %s", by.balancer.Address, likelyCauses(by, check))
	}
}

func likelyCauses(by servedBy, check cloud.Check) string {
	causes := []string{fmt.Sprintf("The nodes' security group does not admit loadbalancer_healthchecks to TCP port %d, which `yc-node-controller doctor` checks.", check.Port)}
	if check.Port == kubeProxyHealthPort {
		causes = append(causes, "kube-proxy is down, or does not answer on that port from outside, as on k3s and with CNIs that replace it. Then set --load-balancer-check=node-port.")
	} else {
		causes = append(causes, "kube-proxy is down, or its nodePortAddresses leave out the targets' addresses.")
	}
	switch {
	case isLocal(by.service):
		causes = append(causes, "The Service has externalTrafficPolicy: Local, and no Ready pod on a Node that is a target.")
	case check.Path == "":
		causes = append(causes, "The Service has no Ready pod.")
	}
	for i, cause := range causes {
		causes[i] = fmt.Sprintf("(%d) %s", i+1, cause)
	}
	return "The likely causes, in order: " + strings.Join(causes, " ")
}
