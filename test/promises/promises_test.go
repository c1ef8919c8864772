package promises

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestWhatEachReleaseOfferedStillExists(t *testing.T) {
	now, err := Surface("../..")
	if err != nil {
		t.Fatal(err)
	}
	lists, _ := filepath.Glob("releases/*/surface.txt")
	if len(lists) == 0 {
		t.Fatal("no release is recorded")
	}
	for _, list := range lists {
		text, err := os.ReadFile(list)
		if err != nil {
			t.Fatal(err)
		}
		for line := range strings.Lines(string(text)) {
			if line := strings.TrimSpace(line); !slices.Contains(now, line) {
				t.Errorf("%s promises %q, which is gone or has changed", list, line)
			}
		}
	}
}
