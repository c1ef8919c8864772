package control

import (
	"time"

	"golang.org/x/time/rate"

	"github.com/yc-node/yc-node/controller/internal/cloud"
)

// retriesAtOnce is how many retries of one kind may fail in a burst. After that, five may in an interval.
const retriesAtOnce = 10

// kindState is what the writes on one kind of resource share, so that failures do not grow with their number.
type kindState struct {
	failedRetries *rate.Limiter
	// quota holds every create after one was over the quota, and throttle every write after one was throttled.
	quota, throttle hold
}

// hold lets one write at a time find out whether a refusal that is about all of them still applies.
type hold struct {
	err     error
	since   time.Time
	backoff Backoff
}

func (l *ledger) kindOf(e *entry) *kindState {
	kind := e.write.On().Kind
	if l.kinds[kind] == nil {
		l.kinds[kind] = &kindState{failedRetries: rate.NewLimiter(rate.Every(l.env.Intervals(1)/5), retriesAtOnce)}
	}
	return l.kinds[kind]
}

// holdOf returns the hold that applies to a write, or nil.
func (k *kindState) holdOf(e *entry) *hold {
	switch {
	case k.throttle.err != nil:
		return &k.throttle
	case k.quota.err != nil && e.write.Verb == Create:
		return &k.quota
	}
	return nil
}

func (k *kindState) succeeded(e *entry) {
	k.throttle = hold{}
	switch e.write.Verb {
	case Create:
		k.quota = hold{}
	case Delete:
		k.quota.backoff = Backoff{} // It has made room.
	}
}

// dropIdleHolds forgets a refusal that no write waits behind, since it says nothing of a write that comes next week.
func (l *ledger) dropIdleHolds() {
	hasWrites, hasCreates := map[*kindState]bool{}, map[*kindState]bool{}
	for _, e := range l.entries {
		kind := l.kindOf(e)
		hasWrites[kind] = true
		hasCreates[kind] = hasCreates[kind] || e.write.Verb == Create
	}
	for _, kind := range l.kinds {
		if !hasWrites[kind] {
			kind.throttle = hold{}
		}
		if !hasCreates[kind] {
			kind.quota = hold{}
		}
	}
}

func (h *hold) refused(err error, now time.Time, first, longest time.Duration) {
	if h.err == nil {
		h.since = now
	}
	h.err = err
	// Writes that were sent together are refused together, which counts once.
	if h.backoff.IsDue(now) {
		h.backoff = h.backoff.Failed(now, first, longest)
	}
}

// fail says how long each meaning of an error waits.
func (l *ledger) fail(e *entry, err error, now time.Time) {
	kind := l.kindOf(e)
	if e.backoff.Failures > 0 {
		kind.failedRetries.ReserveN(now, 1)
	}
	if e.err == nil {
		e.failingSince = now
	}
	interval, longest := l.env.Intervals(1), l.env.LongestWait()
	first := min(interval, time.Second)
	meaning := meaningOf(err)
	switch meaning {
	case cloud.Contended:
		longest = interval
		if e.write.Cluster != nil {
			first = shortestPoll // The newer version is on its way to the cache.
		}
	case cloud.Throttled:
		longest = l.env.Intervals(3)
		kind.throttle.refused(err, now, first, longest)
	case cloud.OverQuota:
		if e.write.Verb == Create {
			kind.quota.refused(err, now, interval, longest)
			longest = interval // The hold does the waiting.
		}
	case cloud.NoCapacity:
		first = interval
	default:
	}
	if meaning != cloud.Throttled {
		kind.throttle = hold{}
	}
	// A Warning keeps its cause through a retry that only met another write.
	if e.err == nil || !passesByItself(err) || passesByItself(e.err) {
		e.err = err
	}
	e.backoff = e.backoff.Failed(now, first, longest)
}

func passesByItself(err error) bool {
	return meaningOf(err) == cloud.Contended || meaningOf(err) == cloud.Throttled
}

// failure returns why a write is not getting made, or nil. What passes by itself is no failure, unless it lasts.
func (l *ledger) failure(e *entry, now time.Time) error {
	err, since := e.err, e.failingSince
	if h := l.kindOf(e).holdOf(e); h != nil && (err == nil || passesByItself(err)) {
		err, since = h.err, h.since
	}
	if passesByItself(err) && now.Sub(since) < l.env.Intervals(12) {
		return nil
	}
	return err
}

// isStuck reports whether a write has been in flight for longer than any should.
func (l *ledger) isStuck(e *entry, now time.Time) bool {
	return e.flight != nil && now.Sub(e.flight.sentAt) >= l.env.LongestWait()
}

// room is what may still be sent in one pass.
type room struct {
	ledger             *ledger
	now                time.Time
	operations, writes int
	// retries counts those in flight of each kind, and probing has the holds that have a write in flight.
	retries map[*kindState]int
	probing map[*hold]bool
	// busyRows has the kind of the write to Kubernetes that each row has in flight.
	busyRows map[rowKey]string
}

func (l *ledger) measureRoom(rows []Row, now time.Time) *room {
	r := &room{
		ledger: l, now: now, operations: l.mostOperations, writes: mostClusterWrites,
		retries: map[*kindState]int{}, probing: map[*hold]bool{}, busyRows: map[rowKey]string{},
	}
	for _, e := range l.entries {
		// Operations that never end would otherwise take every place, one by one.
		if e.flight != nil && !l.isStuck(e, now) {
			r.take(e)
		}
	}
	for _, row := range rows {
		if row.HasOperation {
			r.operations--
		}
	}
	return r
}

func (r *room) take(e *entry) {
	kind := r.ledger.kindOf(e)
	if e.write.Cloud != nil {
		r.operations--
	} else {
		r.writes--
		r.busyRows[e.row] = e.write.On().Kind
	}
	if e.backoff.Failures > 0 {
		r.retries[kind]++
	}
	r.probing[kind.holdOf(e)] = true
}

// admit gives a write its place, or says when it is due. That time is zero where the end of another write makes room.
func (r *room) admit(e *entry) (dueAt time.Time, mayGo bool) {
	kind := r.ledger.kindOf(e)
	h := kind.holdOf(e)
	// A row's next step was decided without the result of the write that it has in flight.
	busyKind, isBusy := r.busyRows[e.row]
	switch {
	case !e.backoff.IsDue(r.now):
		return e.backoff.At, false
	case h != nil && !h.backoff.IsDue(r.now):
		return h.backoff.At, false
	case h != nil && r.probing[h], isBusy && busyKind != e.write.On().Kind:
		return time.Time{}, false
	case e.write.Cloud != nil && r.operations <= 0, e.write.Cluster != nil && r.writes <= 0:
		return time.Time{}, false
	case e.backoff.Failures > 0 && kind.failedRetries.TokensAt(r.now) < float64(r.retries[kind]+1):
		return r.now.Add(r.ledger.env.Intervals(1) / 5), false
	}
	r.take(e)
	return time.Time{}, true
}
