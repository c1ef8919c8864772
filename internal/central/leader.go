package central

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/yc-node/yc-node/internal/report"

	"github.com/yc-node/yc-node/internal/cli"
	"github.com/yc-node/yc-node/internal/doctor"
	"github.com/yc-node/yc-node/internal/leader"
)

// Leader is what plan and doctor know of the running leader.
type Leader struct {
	State  leader.State `json:"state"`
	Detail string       `json:"detail"`
	// Differences are the leader's settings that were given another value here.
	Differences []string         `json:"differences,omitempty"`
	Warnings    []report.Current `json:"warnings,omitempty"`

	Program   string          `json:"-"`
	HasStatus bool            `json:"-"`
	Details   json.RawMessage `json:"-"`
	Journal   string          `json:"-"`
}

// About leaves out the Warnings that are only about other objects than these Nodes.
// With no Nodes, it leaves none out.
func (l Leader) About(nodes []string) Leader {
	if len(nodes) == 0 {
		return l
	}
	all := l.Warnings
	l.Warnings = nil
	for _, warning := range all {
		hasUnnamed := warning.Count > len(warning.Examples)
		warning.Examples = slices.DeleteFunc(slices.Clone(warning.Examples), func(example report.Example) bool {
			return example.Object != "" && !slices.Contains(nodes, strings.TrimPrefix(example.Object, "node/"))
		})
		if hasUnnamed || len(warning.Examples) > 0 {
			l.Warnings = append(l.Warnings, warning)
		}
	}
	return l
}

// NeedsAPerson reports whether the leader has a Warning that nobody asked for.
func (l Leader) NeedsAPerson() bool {
	return slices.ContainsFunc(l.Warnings, func(warning report.Current) bool { return !warning.Reason.IsExpected() })
}

// Text writes the lines that end a plan. shown has the messages that the plan has already given.
func (l Leader) Text(page *cli.Page, shown []string) {
	page.Row()
	switch {
	case l.State == leader.Lapsed, l.State == leader.NeverElected:
		page.Note("No %s leads, so nothing changes until one does: %s.", l.Program, l.Detail)
	case l.State == leader.Active && !l.HasStatus:
		page.Note("Leader: %s. It publishes no status, so its settings may differ from this plan's.", l.Detail)
	default:
		page.Note("Leader: %s.", l.Detail)
	}
	if len(l.Differences) > 0 {
		page.Note("This plan is for the settings given here. The leader runs with %s.", strings.Join(l.Differences, ", "))
	}
	for _, warning := range l.Warnings {
		page.Note("The leader reports %s.", summary(warning))
		for _, example := range warning.Examples {
			if !slices.Contains(shown, example.Message) {
				page.Note("  %s", spell(example))
			}
		}
	}
}

// Diagnose adds the checks of who leads, and of what the leader reports.
func (l Leader) Diagnose(checks *doctor.Report) {
	start := "Start " + l.Program + ", without --dry-run. If it runs in another namespace, pass that as --lease-namespace."
	switch l.State {
	case leader.Unknown:
		checks.Fail("leader", l.Detail, "Grant the right to get that Lease.")
	case leader.Lapsed:
		checks.Fail("leader", l.Detail, start)
	case leader.NeverElected:
		// This is also how things stand before an install, when doctor is first run.
		checks.Warn("leader", l.Detail+", so nothing is being done", start)
	case leader.Off, leader.Active:
		checks.Pass("leader", l.Detail)
	}
	switch {
	case !l.HasStatus:
		checks.Skip("a leader that publishes its status", "warnings")
	case len(l.Warnings) == 0:
		checks.Pass("warnings", "the leader reports none")
	}
	for _, warning := range l.Warnings {
		var fix string
		if len(warning.Examples) > 0 {
			fix = spell(warning.Examples[0])
		}
		checks.Reported("warnings", warning.Reason, "the leader reports "+summary(warning), fix)
	}
	if len(l.Differences) > 0 {
		checks.Warn("settings", "the leader runs with "+strings.Join(l.Differences, ", "), "To check the leader's own settings, leave those flags and their variables out.")
	}
}

// summary is as in "BudgetExhausted for 5m0s, on node/a, node/b and 7 more".
func summary(warning report.Current) string {
	text := fmt.Sprintf("%s for %s", warning.Reason, max(time.Since(warning.Since), 0).Round(time.Second))
	var objects []string
	for _, example := range warning.Examples {
		if example.Object != "" {
			objects = append(objects, example.Object)
		}
	}
	others := warning.Count - len(warning.Examples)
	switch {
	case len(objects) > 0 && others > 0:
		return fmt.Sprintf("%s, on %s and %d more", text, strings.Join(objects, ", "), others)
	case len(objects) > 0:
		return text + ", on " + strings.Join(objects, ", ")
	case others > 0:
		return fmt.Sprintf("%s, on %d objects", text, warning.Count)
	}
	return text
}

func spell(example report.Example) string {
	if example.Object == "" {
		return example.Message
	}
	return example.Object + ": " + example.Message
}
