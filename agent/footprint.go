package main

import (
	"runtime"
	"runtime/debug"
	"time"
)

// keepSmall tunes Go for a program that mostly waits, on every node. The defaults
// would keep caches for each core, and let a heap of 1 MiB grow to 4.
func keepSmall() {
	runtime.GOMAXPROCS(1)
	runtime.MemProfileRate = 0
	debug.SetGCPercent(25)
	go func() {
		// Go lets at least 1 MiB of garbage pile up, here from probes and scrapes.
		for range time.Tick(30 * time.Second) {
			debug.FreeOSMemory()
		}
	}()
}
