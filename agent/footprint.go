package main

import (
	"runtime"
	"runtime/debug"
)

// keepSmall tunes Go for a program that mostly waits, on every node. The defaults
// would keep caches for each core, and let a heap of 1 MiB grow to 4.
func keepSmall() {
	runtime.GOMAXPROCS(1)
	runtime.MemProfileRate = 0
	debug.SetGCPercent(25)
}
