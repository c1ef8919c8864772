package harness_test

import (
	"testing"

	"github.com/yc-node/yc-node/test/harness"
	"github.com/yc-node/yc-node/test/suite/support"
)

var suite = support.NewSuite(harness.Options{})

func TestHarness(t *testing.T) { support.Run(t, "Harness") }
