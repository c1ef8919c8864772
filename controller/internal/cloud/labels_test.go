package cloud

import (
	"strings"
	"testing"
)

// What is in the cloud is found again by these values, so they can never change.
func TestLabelValue(t *testing.T) {
	for name, want := range map[string]string{
		"prod_1-a":              "prod_1-a",
		"Prod":                  "prod-5f56359ef193",
		"prod.example.com":      "prod-example-com-7405b0253a21",
		strings.Repeat("a", 64): strings.Repeat("a", 50) + "-ffe054fe7ae0",
	} {
		if got := LabelValue(name); got != want {
			t.Errorf("%q: got %q, want %q", name, got, want)
		}
	}
}
