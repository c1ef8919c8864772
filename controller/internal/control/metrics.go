package control

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/yc-node/yc-node/controller/internal/fleet"
)

// Metrics show what the leader knows. None has a label for each object.
type Metrics struct {
	dryRun           bool
	leader           prometheus.Gauge
	trusted, objects *prometheus.GaugeVec
}

// NewMetrics registers the metrics, as those of a standby.
func NewMetrics(registerer prometheus.Registerer, dryRun bool) *Metrics {
	factory := promauto.With(registerer)
	factory.NewGauge(prometheus.GaugeOpts{Name: "dry_run", Help: "1 if this replica runs with --dry-run."}).Set(oneIf(dryRun))
	return &Metrics{
		dryRun: dryRun,
		leader: factory.NewGauge(prometheus.GaugeOpts{Name: "leader", Help: "1 while this replica leads. Never in a dry run."}),
		trusted: factory.NewGaugeVec(prometheus.GaugeOpts{
			Name: "listing_trusted", Help: "1 if the folder's last listing was complete and trusted. The leader's only.",
		}, []string{"folder"}),
		objects: factory.NewGaugeVec(prometheus.GaugeOpts{
			Name: "objects", Help: "What each controller manages, by state. The leader's only.",
		}, []string{"controller", "state"}),
	}
}

// Lead marks the start of a term.
func (m *Metrics) Lead() { m.leader.Set(oneIf(!m.dryRun)) }

// StandBy clears what only a leader knows.
func (m *Metrics) StandBy() {
	m.leader.Set(0)
	m.trusted.Reset()
	m.objects.Reset()
}

func (m *Metrics) showListings(inventory *fleet.Inventory) {
	for _, folder := range inventory.Folders {
		m.trusted.WithLabelValues(folder).Set(oneIf(inventory.Problem(folder) == nil))
	}
}

func (m *Metrics) showCounts(controller string, counts map[string]int) {
	for state, count := range counts {
		m.objects.WithLabelValues(controller, state).Set(float64(count))
	}
}

func oneIf(b bool) float64 {
	if b {
		return 1
	}
	return 0
}
