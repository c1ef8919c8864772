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

func (m *Metrics) lead() { m.leader.Set(oneIf(!m.dryRun)) }

// standBy clears what only a leader knows.
func (m *Metrics) standBy() {
	m.leader.Set(0)
	m.trusted.Reset()
	m.objects.Reset()
}

func (m *Metrics) showListings(inventory *fleet.Inventory) {
	for _, folder := range inventory.Folders {
		m.trusted.WithLabelValues(folder).Set(oneIf(inventory.Problem(folder) == nil))
	}
}

func (m *Metrics) showCounts(controller Definition, rows []Row) {
	counts := map[string]int{}
	for i := range rows {
		counts[rows[i].State]++
	}
	for _, state := range controller.States {
		m.objects.WithLabelValues(controller.Name, state).Set(float64(counts[state]))
	}
}

func oneIf(b bool) float64 {
	if b {
		return 1
	}
	return 0
}
