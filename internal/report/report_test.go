package report

import (
	"bytes"
	"log/slog"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/yc-node/yc-node/internal/reason"
)

func TestALastingWarningIsNotRepeatedEveryLoop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		events := 0
		r := New(slog.New(slog.DiscardHandler), nil, reason.Agent(), func(reason.Notice, string) { events++ })
		after := func(wait time.Duration, want int, warnings ...reason.Notice) {
			t.Helper()
			time.Sleep(wait)
			r.Standing("test", warnings)
			if events != want {
				t.Fatalf("%d Events, want %d", events, want)
			}
		}
		down := reason.Notice{Reason: reason.MetadataUnavailable, About: reason.Node("n", "a"), Message: "down"}
		after(0, 1, down)
		after(time.Second, 1)
		after(time.Second, 1, down) // It only flapped.
		after(29*time.Minute, 1, down)
		after(time.Minute, 2, down) // A reminder, before the Event expires.
		after(2*time.Minute, 2)
		after(time.Second, 3, down) // It had ended.
		down.About.UID = "b"
		after(0, 4, down) // The Node was registered again.
		down.Message = "turned off"
		after(0, 5, down)
	})
}

func TestADryRunLogsEachChangeOnce(t *testing.T) {
	var log bytes.Buffer
	r := New(slog.New(slog.NewTextHandler(&log, nil)), nil, reason.Pruner(), nil)
	for range 3 {
		r.Changed(reason.Notice{Reason: reason.NodeDeleted, About: reason.Node("n", "a"), Message: "Deleted."})
	}
	if strings.Count(log.String(), "Dry run") != 1 {
		t.Errorf("the log is %s", &log)
	}
}

func TestAMassEventIsSummedUpAndEveryDeletionIsKept(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		events := map[reason.Reason][]string{}
		r := New(slog.New(slog.DiscardHandler), nil, reason.Pruner(), func(n reason.Notice, _ string) {
			events[n.Reason] = append(events[n.Reason], n.Message)
		})
		var waiting []reason.Notice
		for i := range 3000 {
			uid := types.UID(strconv.Itoa(i))
			r.Changed(reason.Notice{Reason: reason.VMMissing, About: reason.Node("n", uid)})
			waiting = append(waiting, reason.Notice{Reason: reason.BudgetExhausted, About: reason.Node("n", uid)})
		}
		for ; len(waiting) > 0; waiting = waiting[10:] {
			r.Standing("test", waiting)
			for _, n := range waiting[:10] {
				r.Changed(reason.Notice{Reason: reason.NodeDeleted, About: n.About})
			}
			time.Sleep(2 * time.Second)
		}
		for why, want := range map[reason.Reason]int{reason.VMMissing: 101, reason.BudgetExhausted: 21, reason.NodeDeleted: 3000} {
			if len(events[why]) != want {
				t.Fatalf("%d Events for %s, want %d", len(events[why]), why, want)
			}
		}
		if summary := events[reason.BudgetExhausted][20]; !strings.Contains(summary, "2980") {
			t.Errorf("the summary is %q", summary)
		}
	})
}
