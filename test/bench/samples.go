package main

import (
	"slices"
	"time"
)

// samples are never empty.
type samples []time.Duration

// percentile is by nearest rank, so it is always one of the samples.
func (s samples) percentile(p int) time.Duration {
	return slices.Sorted(slices.Values(s))[(len(s)*p+99)/100-1]
}

func (s samples) median() time.Duration  { return s.percentile(50) }
func (s samples) slowest() time.Duration { return s.percentile(100) }

// busiest takes the samples as moments, and returns the most that any window holds.
func (s samples) busiest(window time.Duration) int {
	moments, most := slices.Sorted(slices.Values(s)), 0
	for i, moment := range moments {
		end, _ := slices.BinarySearch(moments, moment+window)
		most = max(most, end-i)
	}
	return most
}
