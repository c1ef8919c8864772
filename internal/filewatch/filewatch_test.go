package filewatch

import (
	"context"
	"log/slog"
	"slices"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fsnotify/fsnotify"
)

func TestWithNoInotifyInstanceItPollsUntilOneIsFree(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		free, checks := time.Now().Add(10*time.Second), 0
		watcher := pollUntilWatching(t.Context(), slog.New(slog.DiscardHandler), func() (*fsnotify.Watcher, error) {
			if time.Now().Before(free) {
				return nil, syscall.EMFILE
			}
			return &fsnotify.Watcher{}, nil
		}, func() { checks++ })
		if watcher == nil || checks != 20 || !time.Now().Equal(free) {
			t.Errorf("%d checks, and the watcher %v came %s late", checks, watcher, time.Since(free))
		}
	})
}

func TestWhenItChecks(t *testing.T) {
	for name, test := range map[string]struct {
		// All times are in milliseconds from the start.
		events, want []int
		unwatchable  bool
		end          int
	}{
		"at rest":                 {want: []int{0, 60_000, 120_000}, end: 130_000},
		"after a burst":           {events: []int{100, 150, 300}, want: []int{0, 500}, end: 5000},
		"in a busy directory":     {events: []int{100, 250, 400, 550, 700, 850, 1000, 1150}, want: []int{0, 1100, 1350}, end: 5000},
		"while a folder is amiss": {unwatchable: true, want: []int{0, 500, 1000}, end: 1200},
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, stop := context.WithTimeout(t.Context(), time.Duration(test.end)*time.Millisecond)
			defer stop()
			began, events := time.Now(), make(chan fsnotify.Event)
			for _, at := range test.events {
				time.AfterFunc(time.Duration(at)*time.Millisecond, func() { events <- fsnotify.Event{} })
			}
			var got []int
			checkOnEvents(ctx, events, nil, func() bool { return !test.unwatchable }, func() {
				got = append(got, int(time.Since(began).Milliseconds()))
			})
			if !slices.Equal(got, test.want) {
				t.Errorf("%s: checked at %v, want %v", name, got, test.want)
			}
		})
	}
}
