// Package report turns a notice into an Event, a log line and a count.
package report

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/yc-node/yc-node/internal/reason"
)

const (
	// remindAfter keeps a lasting state in sight: Events expire after an hour.
	remindAfter = 30 * time.Minute
	// flapWindow is how long a state that comes and goes counts as one.
	flapWindow = time.Minute
)

// Reporter is safe for concurrent use.
type Reporter struct {
	log      *slog.Logger
	reasons  reason.Catalogue
	publish  func(n reason.Notice, eventType string)
	total    *prometheus.CounterVec
	standing *prometheus.GaugeVec

	mu   sync.Mutex
	told map[topic]time.Time
	// rehearsed holds the changes that a dry run has logged. Since it makes
	// none, it is asked to make each again and again.
	rehearsed map[topic]time.Time
}

type topic struct {
	uid     types.UID
	reason  reason.Reason
	subject string
}

func topicOf(n reason.Notice) topic { return topic{n.UID, n.Reason, cmp.Or(n.Subject, n.Message)} }

// New returns a Reporter that hands its Events to publish. A nil publish makes
// it a dry run's, which only logs and counts.
func New(log *slog.Logger, metrics prometheus.Registerer, reasons reason.Catalogue, publish func(reason.Notice, string)) *Reporter {
	r := &Reporter{
		log: log, reasons: reasons, publish: publish,
		told: map[topic]time.Time{}, rehearsed: map[topic]time.Time{},
		total: promauto.With(metrics).NewCounterVec(prometheus.CounterOpts{
			Name: "events_total", Help: "Changes and warnings reported, by the Event's type and reason.",
		}, []string{"type", "reason"}),
		standing: promauto.With(metrics).NewGaugeVec(prometheus.GaugeOpts{
			Name: "warnings", Help: "Warnings that hold now, by reason.",
		}, []string{"reason"}),
	}
	for _, normal := range reasons.Normal {
		r.total.WithLabelValues(corev1.EventTypeNormal, string(normal))
	}
	for _, warning := range reasons.Warning {
		r.total.WithLabelValues(corev1.EventTypeWarning, string(warning))
		r.standing.WithLabelValues(string(warning))
	}
	return r
}

// Changed reports something that has just happened.
func (r *Reporter) Changed(n reason.Notice) {
	if r.publish == nil {
		r.mu.Lock()
		defer r.mu.Unlock()
		if _, done := r.rehearsed[topicOf(n)]; done {
			return
		}
		r.rehearsed[topicOf(n)] = time.Now()
		n.Message = "Dry run, nothing written: " + n.Message
	}
	r.emit(n)
}

// Standing takes all the warnings that hold now, and reports the new ones.
func (r *Reporter) Standing(warnings []reason.Notice) {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := time.Now()
	holding := make(map[topic]bool, len(warnings))
	counts := map[reason.Reason]int{}
	for _, n := range warnings {
		t := topicOf(n)
		holding[t] = true
		counts[n.Reason]++
		if at, told := r.told[t]; !told || now.Sub(at) >= remindAfter {
			r.told[t] = now
			r.emit(n)
		}
	}
	maps.DeleteFunc(r.told, func(t topic, at time.Time) bool { return !holding[t] && now.Sub(at) >= flapWindow })
	maps.DeleteFunc(r.rehearsed, func(_ topic, at time.Time) bool { return now.Sub(at) >= remindAfter })
	for _, warning := range r.reasons.Warning {
		r.standing.WithLabelValues(string(warning)).Set(float64(counts[warning]))
	}
}

func (r *Reporter) emit(n reason.Notice) {
	level, eventType := slog.LevelInfo, corev1.EventTypeNormal
	if r.reasons.IsWarning(n.Reason) {
		level, eventType = slog.LevelWarn, corev1.EventTypeWarning
	}
	r.log.Log(context.Background(), level, n.Message, "reason", n.Reason, "node", n.Node)
	r.total.WithLabelValues(eventType, string(n.Reason)).Inc()
	if r.publish != nil && n.UID != "" {
		r.publish(n, eventType)
	}
}
