package cli

import (
	"cmp"
	"runtime/debug"
)

// Version returns the version that the build set. Failing that, it is the tag or
// the commit that Go records in any binary which it builds from a clone.
func Version(set string) string {
	var recorded string
	if build, ok := debug.ReadBuildInfo(); ok && build.Main.Version != "(devel)" {
		recorded = build.Main.Version
	}
	return cmp.Or(set, recorded, "dev")
}
