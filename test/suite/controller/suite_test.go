// Package controller_test runs the controller's certificates, starts and commands, with the chart's own rights.
package controller_test

import (
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/yc-node/yc-node/test/fakecloud"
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

// awaitListings waits until the controller has listed the cloud so many more times.
func awaitListings(count int) {
	GinkgoHelper()
	before := suite.Cloud.Calls(fakecloud.List)
	Eventually(suite.Cloud.Calls).WithArguments(fakecloud.List).Should(BeNumerically(">=", before+count))
}
