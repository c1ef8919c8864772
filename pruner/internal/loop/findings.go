package loop

import (
	"cmp"
	"encoding/json"
	"slices"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/yc-node/yc-node/internal/report"
	"github.com/yc-node/yc-node/pruner/internal/verdict"

	"github.com/yc-node/yc-node/internal/reason"
)

// maxFindings bounds what each renewal of the leader's Lease carries.
const maxFindings = 50

// Findings are the verdicts that only a leader can reach, since they rest on what it
// has seen over time, with its own credentials. It publishes them for plan.
type Findings struct {
	// Untrusted has the problem of each folder whose listing is not trusted.
	Untrusted map[string]reason.Notice `json:"untrusted,omitempty"`
	// Suspects has the Nodes whose VMs are missing or stopped, and Omitted counts those that did not fit.
	Suspects map[types.UID]Finding `json:"suspects,omitempty"`
	Omitted  int                   `json:"omitted,omitempty"`
}

// Finding is the verdict on one suspect.
type Finding struct {
	Action  verdict.Action `json:"action"`
	Rule    verdict.Rule   `json:"rule"`
	Warning reason.Reason  `json:"warning,omitempty"`
	Message string         `json:"message"`
	Until   time.Time      `json:"until,omitzero"`
}

// suspect is a Node with its verdict, during a pass.
type suspect struct {
	uid     types.UID
	verdict verdict.Verdict
}

func (p *Pruner) findings(suspects []suspect) *Findings {
	findings := &Findings{Untrusted: map[string]reason.Notice{}, Suspects: map[types.UID]Finding{}, Omitted: max(len(suspects)-maxFindings, 0)}
	for _, folder := range p.Folders {
		if problem := p.listings.Problem(folder); problem != nil {
			findings.Untrusted[folder] = reason.Notice{Reason: problem.Reason, Message: report.Shorten(problem.Message)}
		}
	}
	if findings.Omitted > 0 {
		slices.SortStableFunc(suspects, func(a, b suspect) int { return cmp.Compare(a.rank(), b.rank()) })
	}
	for _, s := range suspects[:len(suspects)-findings.Omitted] {
		v := s.verdict
		if v.Due() {
			v = verdict.Verdict{Action: verdict.Wait, Rule: v.Rule, Message: "The Node is next in line for a direct lookup of its VM."}
		}
		findings.Suspects[s.uid] = Finding{v.Action, v.Rule, v.Warning, report.Shorten(v.Message), v.Until}
	}
	return findings
}

// rank puts first the verdicts that plan could least work out by itself. It can read
// the budget and the pause, and those two hold back Nodes by the hundred.
func (s suspect) rank() int {
	switch s.verdict.Warning {
	case reason.BudgetExhausted, reason.PruningPaused:
		return 2
	case "":
		return 1
	default:
		return 0
	}
}

// Published hands the latest Findings to the goroutine that renews the Lease.
type Published struct{ latest atomic.Pointer[Findings] }

// Set takes nil when a term ends.
func (p *Published) Set(findings *Findings) { p.latest.Store(findings) }

// JSON returns the latest Findings, or nil.
func (p *Published) JSON() json.RawMessage {
	findings := p.latest.Load()
	if findings == nil {
		return nil
	}
	text, _ := json.Marshal(findings) // These always encode.
	return text
}
