package preempted

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/yc-node/yc-node/controller/internal/cloud"
)

func TestReadHistory(t *testing.T) {
	kinds := map[string]cloud.Kind{
		"start": cloud.Start, "restart": cloud.Restart, "preempt": cloud.Preemption, "guest": cloud.GuestStop, "stop": cloud.Stop, "crash": cloud.Crash,
	}
	// Operations are 30 s apart. ! marks one that failed, ? one that has not ended, and - is an hour.
	for operations, want := range map[string]string{
		"start preempt":         "preempted",
		"stop start preempt":    "preempted",
		"preempt start! start!": "preempted",
		"preempt stop!":         "preempted",
		"preempt guest":         "preempted",
		"preempt - guest":       "its guest",
		"preempt start guest":   "its guest",
		"preempt stop":          "a person",
		"preempt start! stop":   "a person",
		"preempt start?":        "starting",
		"preempt start":         "none of",
		"preempt start crash":   "none of",
		"start preempt!":        "none of",
		"":                      "none of",
	} {
		var listed []cloud.Operation
		var at time.Time
		for word := range strings.FieldsSeq(operations) {
			at = at.Add(30 * time.Second)
			if word == "-" {
				at = at.Add(time.Hour)
				continue
			}
			operation := cloud.Operation{ID: word, Kind: kinds[strings.TrimRight(word, "!?")], CreatedAt: at, Done: !strings.HasSuffix(word, "?")}
			if strings.HasSuffix(word, "!") {
				operation.Err = errors.New("failed")
			}
			listed = append(listed, operation)
		}
		h := readHistory(listed)
		got := h.why
		if h.preemption != "" {
			got += "preempted"
		}
		if h.isStarting {
			got += "starting"
		}
		if !strings.HasPrefix(got, want) {
			t.Errorf("%q: got %q, want %q", operations, got, want)
		}
	}
}
