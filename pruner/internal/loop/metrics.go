package loop

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// Metrics show a State. None has a label for each Node.
type Metrics struct {
	folders                                        []string
	leader, nodes, suspects, uninitialized, paused prometheus.Gauge
	believable                                     *prometheus.GaugeVec
	decision                                       prometheus.Histogram
}

// NewMetrics registers the metrics, as those of a standby.
func NewMetrics(registerer prometheus.Registerer) *Metrics {
	factory := promauto.With(registerer)
	gauge := func(name, help string) prometheus.Gauge {
		return factory.NewGauge(prometheus.GaugeOpts{Name: name, Help: help})
	}
	return &Metrics{
		leader:        gauge("leader", "1 while this replica leads."),
		nodes:         gauge("nodes", "Nodes in the cluster, as the leader sees them."),
		suspects:      gauge("suspect_nodes", "Nodes whose VM a believable listing lacks."),
		uninitialized: gauge("uninitialized_nodes", "Nodes that have stayed uninitialized for too long."),
		paused:        gauge("paused", "1 while deletions and out-of-service taints are paused."),
		believable: factory.NewGaugeVec(prometheus.GaugeOpts{
			Name: "listing_believable", Help: "1 if the folder's last listing was whole and believable. The leader's only.",
		}, []string{"folder"}),
		decision: factory.NewHistogram(prometheus.HistogramOpts{
			Name: "decision_seconds", Help: "Time to reach a verdict on every Node.", Buckets: prometheus.ExponentialBuckets(0.0003125, 2, 12),
		}),
	}
}

// Lead marks the start of a term over some folders.
func (m *Metrics) Lead(folders []string) {
	m.folders = folders
	m.leader.Set(1)
}

// Show sets the metrics from a step's result.
func (m *Metrics) Show(state State) {
	m.nodes.Set(float64(state.Nodes))
	m.suspects.Set(float64(state.Suspects))
	m.uninitialized.Set(float64(state.Uninitialized))
	m.paused.Set(oneIf(state.Paused))
	m.decision.Observe(state.Took.Seconds())
	for _, folder := range m.folders {
		m.believable.WithLabelValues(folder).Set(oneIf(state.Survey.Doubt(folder) == nil))
	}
}

// StandBy clears what only a leader knows.
func (m *Metrics) StandBy() {
	for _, gauge := range []prometheus.Gauge{m.leader, m.nodes, m.suspects, m.uninitialized, m.paused} {
		gauge.Set(0)
	}
	m.believable.Reset()
}

func oneIf(b bool) float64 {
	if b {
		return 1
	}
	return 0
}
