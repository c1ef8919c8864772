package faults_test

import (
	"testing"

	. "github.com/yc-node/yc-node/test/suite/support"
	"github.com/yc-node/yc-node/test/suite/support/fleet"
)

var s = fleet.NewSuite()

func TestSuite(t *testing.T) { Run(t, "The pruner under faults") }
