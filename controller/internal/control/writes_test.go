package control

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/yc-node/yc-node/controller/internal/cloud"
	"github.com/yc-node/yc-node/internal/reason"
)

type instantOperations struct{}

func (instantOperations) Operation(context.Context, string, string) (cloud.Operation, error) {
	return cloud.Operation{Done: true}, nil
}

func TestAWriteThatDoesNotStickIsReportedAndSpacedOut(t *testing.T) {
	now, sent := time.Unix(0, 0), map[string]bool{}
	w := Writes{Env: Env{Changed: func(reason.Notice) {}, Now: func() time.Time { return now }, Interval: 10 * time.Second}, Cloud: instantOperations{}}
	for range 600 {
		now = now.Add(100 * time.Millisecond)
		w.Poll(t.Context())
		w.Try(t.Context(), Write{Resource: "a", Send: func(_ context.Context, key string) (cloud.Operation, error) {
			sent[key] = true
			return cloud.Operation{ID: "o"}, nil
		}})
		w.Finish(&Result{})
	}
	if len(sent) != 6 || !errors.Is(w.Failure("a"), errUndone) {
		t.Errorf("a minute had %d writes, and the failure %v", len(sent), w.Failure("a"))
	}
}

func TestOneWriteIsInFlightForAResourceAndTenInAll(t *testing.T) {
	w := Writes{Env: Env{Now: time.Now}}
	sent := map[string]int{}
	for i := range 40 {
		resource := strconv.Itoa(i / 2)
		w.Try(t.Context(), Write{Resource: resource, Notice: reason.Notice{Message: strconv.Itoa(i)}, Send: func(context.Context, string) (cloud.Operation, error) {
			sent[resource]++
			return cloud.Operation{ID: "o"}, nil
		}})
	}
	if len(sent) != 10 || slices.Max(slices.Collect(maps.Values(sent))) != 1 {
		t.Errorf("sent %v", sent)
	}
}
