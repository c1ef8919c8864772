// Package released gives tests the samples of what each release stored.
package released

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

// Samples returns the text of each release's file of this name, by release. They are
// in test/promises/releases. It fails the test if no release has one.
func Samples(t *testing.T, name string) map[string]string {
	t.Helper()
	_, thisFile, _, _ := runtime.Caller(0)
	paths, _ := filepath.Glob(filepath.Join(filepath.Dir(thisFile), "../../test/promises/releases/*", name))
	if len(paths) == 0 {
		t.Fatalf("no release has a sample %s", name)
	}
	samples := map[string]string{}
	for _, path := range paths {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		samples[filepath.Base(filepath.Dir(path))] = strings.TrimSpace(string(text))
	}
	return samples
}
