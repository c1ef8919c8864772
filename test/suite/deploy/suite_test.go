// Package deploy_test installs the chart and the plain manifests on a real API
// server, and runs the programs as their pods would. HELM names another helm.
package deploy_test

import (
	"context"
	"net"
	"path/filepath"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/yc-node/yc-node/test/harness"
	. "github.com/yc-node/yc-node/test/suite/support"
)

const namespace = "kube-system"

var suite = NewSuite(harness.Options{})

func TestDeploy(t *testing.T) { Run(t, "Deploy") }

func inRepository(path string) string {
	GinkgoHelper()
	return filepath.Join(Must(harness.Root()), path)
}

func freePort() string {
	GinkgoHelper()
	_, port, err := net.SplitHostPort(Must(suite.Cluster.FreeAddress()))
	Expect(err).NotTo(HaveOccurred())
	return port
}

// run runs a tool to its end, with the admin's kubeconfig.
func run(path string, args ...string) *harness.Process {
	GinkgoHelper()
	process := Must(suite.Cluster.StartProcess([]string{"KUBECONFIG=" + suite.Cluster.AdminKubeconfig}, path, args...))
	Must(process.Wait(context.Background()))
	return process
}

// output is the stdout of a process that must have succeeded.
func output(process *harness.Process) string {
	GinkgoHelper()
	Expect(process.ExitCode()).To(BeZero(), "%s%s", process.Stdout(), process.Logs())
	return process.Stdout()
}
