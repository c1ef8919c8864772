package control

import (
	"maps"
	"time"

	"github.com/yc-node/yc-node/internal/reason"
)

// incidentLasts is long enough for an alert to fire and be seen.
const incidentLasts = time.Hour

// Incidents are Warnings about something that happened once, and leaves no state to report.
type Incidents struct {
	until map[reason.Notice]time.Time
}

// Add makes a Warning stand for an hour.
func (i *Incidents) Add(warning reason.Notice, now time.Time) {
	if i.until == nil {
		i.until = map[reason.Notice]time.Time{}
	}
	i.until[warning] = now.Add(incidentLasts)
}

// Report adds those that still stand to a result.
func (i *Incidents) Report(result *Result, now time.Time) {
	maps.DeleteFunc(i.until, func(_ reason.Notice, until time.Time) bool { return now.After(until) })
	for warning := range i.until {
		result.Warn(warning)
	}
}
