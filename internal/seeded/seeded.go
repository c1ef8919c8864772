// Package seeded makes a package's property tests repeatable.
package seeded

import (
	"flag"
	"log"
	"strconv"
	"testing"

	_ "pgregory.net/rapid" // Defines the flags.
)

// Main is a TestMain that runs so many histories from a fixed seed. The flags
// -rapid.checks and -rapid.seed override both, as `make soak` does.
func Main(m *testing.M, histories int) {
	for name, value := range map[string]string{"rapid.checks": strconv.Itoa(histories), "rapid.seed": "1", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			log.Fatal(err)
		}
	}
	m.Run()
}
