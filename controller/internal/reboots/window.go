package reboots

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"
	_ "time/tzdata" // The image has no time zones.

	"github.com/yc-node/yc-node/internal/cli"
)

// Window is when planned reboots may start. The zero value is always.
type Window struct {
	// closedOn is by time.Weekday.
	closedOn [7]bool
	// from and to are minutes since midnight. Equal ones mean the whole day.
	from, to int
	zone     *time.Location
}

// ParseWindow reads days such as mon-fri and sun, hours such as 22:00-06:00, and a
// time zone. Its errors name the flags.
func ParseWindow(days []string, hours, zone string) (Window, error) {
	var w Window
	var zoneErr error
	w.zone, zoneErr = time.LoadLocation(zone)
	err := errors.Join(
		w.parseDays(days),
		w.parseHours(hours),
		cli.Require(zoneErr == nil && zone != "Local", "--reboot-time-zone", fmt.Sprintf("a name such as Europe/Moscow or UTC, not %.40q", zone)),
	)
	return w, err
}

func (w *Window) parseDays(entries []string) error {
	for day := range w.closedOn {
		w.closedOn[day] = len(entries) > 0
	}
	for _, entry := range entries {
		firstName, lastName, isRange := strings.Cut(entry, "-")
		if !isRange {
			lastName = firstName
		}
		first, last := weekday(firstName), weekday(lastName)
		if first < 0 || last < 0 {
			return fmt.Errorf("--reboot-days: want days or ranges such as mon-fri,sun, not %.40q", entry)
		}
		w.closedOn[last] = false
		for day := first; day != last; day = (day + 1) % 7 {
			w.closedOn[day] = false
		}
	}
	return nil
}

// weekday reads a day's English name or its first three letters. It returns -1 for anything else.
func weekday(name string) time.Weekday {
	for day := time.Sunday; day <= time.Saturday; day++ {
		if strings.EqualFold(name, day.String()) || strings.EqualFold(name, day.String()[:3]) {
			return day
		}
	}
	return -1
}

func (w *Window) parseHours(text string) error {
	if text == "" {
		return nil
	}
	fromText, toText, _ := strings.Cut(strings.ReplaceAll(text, " ", ""), "-")
	if toText == "24:00" {
		toText = "00:00"
	}
	from, fromErr := time.Parse("15:04", fromText)
	to, toErr := time.Parse("15:04", toText)
	if fromErr != nil || toErr != nil {
		return fmt.Errorf("--reboot-hours: want a start and an end such as 22:00-06:00, not %.40q", text)
	}
	w.from = minutes(from)
	w.to = minutes(to)
	return nil
}

func minutes(t time.Time) int { return 60*t.Hour() + t.Minute() }

// IsOpen counts hours that pass midnight as part of the day on which they begin.
func (w Window) IsOpen(now time.Time) bool {
	now = now.In(cmp.Or(w.zone, time.UTC))
	today, yesterday := now.Weekday(), (now.Weekday()+6)%7
	minute := minutes(now)
	if w.from < w.to {
		return !w.closedOn[today] && minute >= w.from && minute < w.to
	}
	if minute >= w.from {
		return !w.closedOn[today]
	}
	return minute < w.to && !w.closedOn[yesterday]
}
