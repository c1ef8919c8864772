package report

import (
	"bytes"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/yc-node/yc-node/internal/reason"
)

func TestALastingWarningIsNotRepeatedEveryLoop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		events := 0
		r := New(slog.New(slog.DiscardHandler), nil, reason.Agent(), func(reason.Notice, string) { events++ })
		after := func(wait time.Duration, want int, warnings ...reason.Notice) {
			t.Helper()
			time.Sleep(wait)
			if r.Standing(warnings); events != want {
				t.Fatalf("%d Events, want %d", events, want)
			}
		}
		down := reason.Notice{Reason: reason.MetadataUnavailable, UID: "a", Message: "down"}
		after(0, 1, down)
		after(time.Second, 1)
		after(time.Second, 1, down) // It only flapped.
		after(29*time.Minute, 1, down)
		after(time.Minute, 2, down) // A reminder, before the Event expires.
		after(2*time.Minute, 2)
		after(time.Second, 3, down) // It had ended.
		down.UID = "b"
		after(0, 4, down) // The Node was registered again.
		down.Message = "turned off"
		after(0, 5, down)
	})
}

func TestADryRunLogsEachChangeOnce(t *testing.T) {
	var log bytes.Buffer
	r := New(slog.New(slog.NewTextHandler(&log, nil)), nil, reason.Pruner(), nil)
	for range 3 {
		r.Changed(reason.Notice{Reason: reason.NodeDeleted, UID: "a", Message: "Deleted."})
	}
	if strings.Count(log.String(), "Dry run") != 1 {
		t.Errorf("the log is %s", &log)
	}
}
