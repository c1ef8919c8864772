package control

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/yc-node/yc-node/controller/internal/cloud"
	"github.com/yc-node/yc-node/internal/reason"
)

// troubles returns a row for each write that fails, or whose operation does not end.
func (l *ledger) troubles(rows []Row, now time.Time) []Row {
	// A failure is shown for as long as its object waits, and has no Warning that is newer.
	waits := map[rowKey]bool{}
	for i := range rows {
		waits[rows[i].key()] = rows[i].Action != "" && (rows[i].Warning == "" || rows[i].Limit > 0)
	}
	var troubles []Row
	for on, e := range l.entries {
		err := l.failure(e, now)
		isCurrent := e.wantedAt.Equal(now) || e.flight != nil || waits[e.row]
		var row Row
		switch {
		case l.isStuck(e, now) && e.flight.operation.Load() == nil:
			row = Warning(e.row.about, reason.OperationStuck, "A call to %s %s has had no answer. `yc-node-controller doctor` checks the API server and the cloud.", e.write.Verb.Plain, e.write.What)
		case l.isStuck(e, now):
			row = Warning(e.row.about, reason.OperationStuck,
				"The cloud has not finished its operation to %s %s, and the resource takes no other change until it does. "+
					"See `yc operation get %s`, and ask Yandex Cloud's support if it stays so.", e.write.Verb.Plain, e.write.What, e.attempt(nil).Operation)
		case err == nil || !isCurrent || e.write.Failure == "":
			continue
		case meaningOf(err) == cloud.NoCapacity:
			row = Warning(e.row.about, reason.NoCapacity,
				"Cannot %s %s, since its zone has no capacity now. It is tried again, at least every 5 minutes.", e.write.Verb.Plain, e.write.What)
		default:
			row = Warning(e.row.about, e.write.Failure, "Cannot %s %s, and will try again: %s", e.write.Verb.Plain, e.write.What, Sentence(err))
		}
		row.Topic = path.Join(on.Kind, on.Namespace, on.Name)
		troubles = append(troubles, row)
	}
	slices.SortFunc(troubles, func(a, b Row) int { return strings.Compare(a.Topic, b.Topic) })
	return troubles
}

// waitClock knows how long each row has waited, and which notes have been told.
type waitClock struct {
	since map[pendingWarning]time.Time
	told  map[rowKey]reason.Notice
	// standing are the rows that had a Warning in the last pass.
	standing []Row
}

type pendingWarning struct {
	row rowKey
	why reason.Reason
}

// judge clears the Warning of each row that has not waited for its Limit. It returns when the next row needs a look.
func (c *waitClock) judge(rows []Row, now time.Time) (next time.Time) {
	since := map[pendingWarning]time.Time{}
	for i := range rows {
		row := &rows[i]
		if row.NextLook.After(now) {
			next = earlier(next, row.NextLook)
		}
		if row.Warning == "" {
			continue
		}
		key := pendingWarning{row.key(), row.Warning}
		since[key] = earlier(c.since[key], now)
		if dueAt := cmp.Or(row.Since, since[key]).Add(row.Limit); row.Limit > 0 && now.Before(dueAt) {
			row.Warning = ""
			next = earlier(next, dueAt)
		}
	}
	isHidden := hiddenByDoubt(rows)
	for key, began := range c.since {
		if isHidden(key.row) {
			since[key] = began
		}
	}
	c.since = since
	return next
}

// hiddenByDoubt tells the rows that a failed read, too short to be a Warning itself, has left nothing known of.
func hiddenByDoubt(rows []Row) func(rowKey) bool {
	if !slices.ContainsFunc(rows, func(row Row) bool { return row.inDoubt && row.Warning == "" }) {
		return func(rowKey) bool { return false }
	}
	isKnown := map[rowKey]bool{}
	for i := range rows {
		isKnown[rows[i].key()] = !rows[i].inDoubt || rows[i].Warning != ""
	}
	return func(key rowKey) bool { return !isKnown[key] }
}

// warnings returns those that stand. One failed read ends none, or its alert would start to count again.
func (c *waitClock) warnings(rows []Row) []reason.Notice {
	isHidden := hiddenByDoubt(rows)
	c.standing = slices.DeleteFunc(c.standing, func(row Row) bool { return !isHidden(row.key()) })
	for _, row := range rows {
		if row.Warning != "" {
			c.standing = append(c.standing, row)
		}
	}
	return warningsOf(c.standing)
}

// newNotes returns the notes that rows have now, and have not had. One is remembered for as long as its row exists.
func (c *waitClock) newNotes(rows []Row) (notes []reason.Notice) {
	exists := map[rowKey]bool{}
	if c.told == nil {
		c.told = map[rowKey]reason.Notice{}
	}
	for i := range rows {
		row := &rows[i]
		exists[row.key()] = true
		if row.Note.Reason != "" && c.told[row.key()] != row.Note {
			c.told[row.key()] = row.Note
			notes = append(notes, row.Note)
		}
	}
	maps.DeleteFunc(c.told, func(key rowKey, _ reason.Notice) bool { return !exists[key] })
	return notes
}

// warningsOf returns the Warnings that stand. Each is one lasting state, however its message varies.
func warningsOf(rows []Row) (warnings []reason.Notice) {
	for _, row := range rows {
		if row.Warning != "" {
			subject := fmt.Sprint(row.About.Kind, "/", row.About.Name, "/", row.Topic)
			warnings = append(warnings, reason.Notice{Reason: row.Warning, About: row.About, Message: row.Message, Subject: subject})
		}
	}
	return warnings
}

// incidentLasts is long enough for an alert to fire and be seen.
const incidentLasts = time.Hour

// Incidents are Warnings about something that happened once, and leaves no state to observe.
type Incidents []Row

// Add makes a Warning stand for an hour.
func (i *Incidents) Add(warning Row, now time.Time) {
	warning.Since = now
	warning.Topic = warning.Message
	*i = append(*i, warning)
}

// Standing returns those that still stand.
func (i *Incidents) Standing(now time.Time) []Row {
	*i = slices.DeleteFunc(*i, func(row Row) bool { return now.Sub(row.Since) > incidentLasts })
	return slices.Clone(*i)
}
