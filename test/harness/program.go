package harness

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
)

var crashReport = regexp.MustCompile(`(?m)^(WARNING: DATA RACE|panic: |fatal error: )|Observed a panic|http: panic serving`)

// Program is a running agent or pruner.
type Program struct {
	*Process
	// Address is the host and port of its health and metrics listener.
	Address string
	// Kubeconfig is the path of the file that it was given.
	Kubeconfig string
}

// Get returns the body of one of the program's pages, with an error unless its status is 200.
func (p *Program) Get(path string) (string, error) {
	body, err := fetch(context.Background(), http.DefaultClient, http.MethodGet, "http://"+p.Address+path, nil)
	return string(body), err
}

// Healthy returns nil if /healthz passes.
func (p *Program) Healthy() error {
	_, err := p.Get("/healthz")
	return err
}

// Ready returns nil if /readyz passes.
func (p *Program) Ready() error {
	_, err := p.Get("/readyz")
	return err
}

// WaitReady polls /readyz. If the program exits, the error has its last words.
func (p *Program) WaitReady(ctx context.Context) error {
	return p.await(ctx, func(context.Context) error { return p.Ready() })
}

// Crash returns an error if the program has reported a data race or a panic.
func (p *Program) Crash() error {
	logs := p.Logs()
	if at := crashReport.FindStringIndex(logs); at != nil {
		return fmt.Errorf("%s crashed:\n%.4000s", p, logs[at[0]:])
	}
	return nil
}

// LogRecord is a line of the JSON log.
type LogRecord struct {
	Level   string `json:"level"`
	Message string `json:"msg"`
	Reason  string `json:"reason"`
	Node    string `json:"node"`
	Line    string `json:"-"`
}

// LogRecords returns the JSON log lines that have this reason, or all if it is empty.
func (p *Program) LogRecords(reason string) []LogRecord {
	var records []LogRecord
	for line := range strings.Lines(p.Logs()) {
		record := LogRecord{Line: line}
		if json.Unmarshal([]byte(line), &record) == nil && (reason == "" || record.Reason == reason) {
			records = append(records, record)
		}
	}
	return records
}

// Metrics scrapes /metrics, and returns the families by name.
func (p *Program) Metrics() (map[string]*dto.MetricFamily, error) {
	page, err := p.Get("/metrics")
	if err != nil {
		return nil, err
	}
	parser := expfmt.NewTextParser(model.UTF8Validation)
	return parser.TextToMetricFamilies(strings.NewReader(page))
}

// Metric sums the series that have all the labels, each given as "key=value".
// A histogram gives its count. It is an error if there is no such series.
func (p *Program) Metric(name string, labels ...string) (float64, error) {
	families, err := p.Metrics()
	if err != nil {
		return 0, err
	}
	sum, found := 0.0, false
	for _, series := range families[name].GetMetric() {
		lacks := func(label string) bool {
			return !slices.ContainsFunc(series.GetLabel(), func(pair *dto.LabelPair) bool { return pair.GetName()+"="+pair.GetValue() == label })
		}
		if !slices.ContainsFunc(labels, lacks) {
			found = true
			sum += series.GetCounter().GetValue() + series.GetGauge().GetValue() + float64(series.GetHistogram().GetSampleCount())
		}
	}
	if !found {
		return 0, fmt.Errorf("%s exports no %s%v", p, name, labels)
	}
	return sum, nil
}
