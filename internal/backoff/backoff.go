// Package backoff is the programs' policy for retries that never give up.
package backoff

import (
	"math"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

// Forever returns delays that double from 200 ms, are jittered, and never pass 10 s.
func Forever() wait.Backoff {
	return wait.Backoff{Duration: 200 * time.Millisecond, Factor: 2, Jitter: 1, Cap: 5 * time.Second, Steps: math.MaxInt}
}
