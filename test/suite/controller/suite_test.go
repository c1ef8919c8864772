// Package controller_test runs the controller's certificates, starts and commands, with the chart's own rights.
package controller_test

import (
	"testing"

	. "github.com/onsi/ginkgo/v2"

	"github.com/yc-node/yc-node/test/harness"
	. "github.com/yc-node/yc-node/test/suite/support"
)

var suite = NewSuite(harness.Options{})

func TestController(t *testing.T) { Run(t, "Controller") }

// launch has one controller on, with only that one's rights.
func launch(controller, command string, args ...string) *harness.Program {
	GinkgoHelper()
	identity := suite.GrantControllerRights("{controllers: [" + controller + "]}")
	return suite.LaunchController(harness.Launch{
		Command: command, Kubeconfig: Must(suite.Cluster.Kubeconfig(identity)),
		Args: append([]string{"--controllers=" + controller, "--interval=200ms"}, args...),
	})
}
