// Package obstacles_test runs the reboot queue into what must hold it up: budgets, bad boots and the quorum.
package obstacles_test

import (
	"testing"

	. "github.com/yc-node/yc-node/test/suite/support"
	"github.com/yc-node/yc-node/test/suite/support/queue"
)

var suite = queue.NewSuite()

func TestObstacles(t *testing.T) { Run(t, "Obstacles") }
