package loop_test

import (
	"strconv"
	"testing"
	"time"
)

// BenchmarkDecisionPass times a pass alone, on warm caches. `make bench` times it
// in the running program.
func BenchmarkDecisionPass(b *testing.B) {
	for _, nodes := range []int{500, 5000} {
		b.Run(strconv.Itoa(nodes), func(b *testing.B) {
			w := newWorld(b, defaultRules(), "a")
			w.workers(nodes)
			w.run(time.Second)
			for b.Loop() {
				w.pruner.Step(background)
			}
		})
	}
}
