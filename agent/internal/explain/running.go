package explain

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/yc-node/yc-node/internal/doctor"
	"github.com/yc-node/yc-node/internal/reason"
)

const scrapeTimeout = 5 * time.Second

// runningAgent is what the daemon on this machine reports. Some of that only it can
// know, such as a write that was refused or keeps being undone.
type runningAgent struct {
	// err is why it could not be asked.
	err      error
	warnings []reason.Reason
}

// askRunningAgent reads the gauge that the alerts read.
func askRunningAgent(ctx context.Context, listenAddress string) runningAgent {
	if listenAddress == "" {
		return runningAgent{err: errors.New("--listen-address is empty")}
	}
	series, err := scrapeWarnings(ctx, listenAddress)
	if err != nil || len(series) == 0 {
		return runningAgent{err: fmt.Errorf("no agent answers at %s", listenAddress)}
	}
	var agent runningAgent
	for _, one := range series {
		for _, label := range one.GetLabel() {
			if label.GetName() == "reason" && one.GetGauge().GetValue() > 0 {
				agent.warnings = append(agent.warnings, reason.Reason(label.GetValue()))
			}
		}
	}
	return agent
}

func scrapeWarnings(ctx context.Context, listenAddress string) ([]*dto.Metric, error) {
	ctx, cancel := context.WithTimeout(ctx, scrapeTimeout)
	defer cancel()
	// An address with no host, such as :9791, dials this machine.
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+listenAddress+"/metrics", nil)
	if err != nil {
		return nil, err
	}
	// A Transport of its own uses no proxy.
	reply, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer func() { _ = reply.Body.Close() }()
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(reply.Body)
	return families["yc_node_agent_warnings"].GetMetric(), err
}

func (a runningAgent) diagnose(report *doctor.Report, node string) {
	switch {
	case a.err != nil:
		report.Skip("a running agent, and "+a.err.Error(), "warnings")
	case len(a.warnings) == 0:
		report.Pass("warnings", "the running agent reports none")
	}
	for _, why := range a.warnings {
		report.Reported("warnings", why, "the running agent reports "+string(why), whereToRead(node, why))
	}
}

func whereToRead(node string, why reason.Reason) string {
	return fmt.Sprintf("Its log has the cause and the fix, and so does `kubectl get events --field-selector involvedObject.name=%s,reason=%s`.", node, why)
}
