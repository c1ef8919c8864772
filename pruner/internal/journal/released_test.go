package journal

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/yc-node/yc-node/internal/released"
	"github.com/yc-node/yc-node/pruner/internal/verdict"
)

func TestEachReleasesJournalOpensWhole(t *testing.T) {
	// Parse moves a time that is still to come back to the present.
	afterEveryRelease := time.Date(2100, 1, 1, 0, 0, 0, 0, time.UTC)
	want := released.Samples(t, "journal.want")
	for release, text := range released.Samples(t, "journal.json") {
		if got, err := Parse(text, afterEveryRelease); err != nil || spell(got) != want[release] {
			t.Errorf("%s: %v, with:\n%s", release, err, spell(got))
		}
	}
}

func spell(j Journal) string {
	var lines []string
	for _, at := range j.Budget(verdict.Missing) {
		lines = append(lines, "deletion at "+at.UTC().Format(time.RFC3339Nano))
	}
	for _, at := range j.Budget(verdict.Stopped) {
		lines = append(lines, "out-of-service at "+at.UTC().Format(time.RFC3339Nano))
	}
	for _, d := range j.Unconfirmed {
		lines = append(lines, fmt.Sprintf("unconfirmed node=%s uid=%s vm=%s at %s", d.Node, d.UID, d.VM, d.At.UTC().Format(time.RFC3339Nano)))
	}
	return strings.Join(lines, "\n")
}
