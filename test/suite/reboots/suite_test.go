// Package reboots_test runs the reboot queue from start to end, also through crashes and an upgrade.
package reboots_test

import (
	"testing"

	. "github.com/yc-node/yc-node/test/suite/support"
	"github.com/yc-node/yc-node/test/suite/support/queue"
)

var suite = queue.NewSuite()

func TestReboots(t *testing.T) { Run(t, "Reboots") }
