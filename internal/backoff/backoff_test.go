package backoff

import (
	"testing"
	"time"
)

func TestRetriesAreAtMostTenSecondsApart(t *testing.T) {
	next, seen := Forever().DelayFunc(), map[time.Duration]bool{}
	for range 1000 {
		delay := next()
		seen[delay] = true
		if delay <= 0 || delay > 10*time.Second {
			t.Fatalf("a delay of %s", delay)
		}
	}
	if len(seen) < 500 {
		t.Errorf("only %d different delays, so there is no jitter", len(seen))
	}
}
