package reason

import (
	"os"
	"strings"
	"testing"
)

func TestEveryReasonIsInTheManual(t *testing.T) {
	require := func(page, text string) {
		t.Helper()
		if content, err := os.ReadFile("../../docs/" + page); err != nil || !strings.Contains(string(content), text) {
			t.Errorf("%s lacks %q (%v)", page, text, err)
		}
	}
	for _, normal := range Controller().Normal {
		require("controller.md", "`"+string(normal)+"`")
	}
	for _, warning := range Controller().Warning {
		require("troubleshooting.md", "\n### "+string(warning)+"\n")
	}
	for _, catalogue := range []Catalogue{Agent(), Pruner()} {
		for _, warning := range catalogue.Warning {
			require("troubleshooting.md", "\n### "+string(warning)+"\n")
		}
		for _, normal := range catalogue.Normal {
			require("monitoring.md", "`"+string(normal)+"`")
		}
	}
}
