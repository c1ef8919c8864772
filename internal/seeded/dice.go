package seeded

import "pgregory.net/rapid"

// Dice draws evenly, where rapid's own integers favor small values.
type Dice struct{ *rapid.T }

// Below returns a number from 0 to n-1. A failing history shrinks towards 0.
func (d Dice) Below(n int) int {
	const scatter = 0x9e3779b97f4a7c15
	return int(rapid.Uint64().Draw(d.T, "") * scatter >> 33 % uint64(n))
}

// OneIn is true once in n times.
func (d Dice) OneIn(n int) bool { return d.Below(n) == n-1 }

// Pick returns one of some values.
func Pick[T any](d Dice, among ...T) T { return among[d.Below(len(among))] }
