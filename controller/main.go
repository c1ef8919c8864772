// Command yc-node-controller is the optional program that writes to Yandex Cloud.
package main

import (
	"github.com/yc-node/yc-node/internal/cli"
	"github.com/yc-node/yc-node/internal/cloudconfig"
)

// version is set by make and the release.
var version string

func program() cli.Program {
	return cli.Program{
		Name:          "yc-node-controller",
		Version:       cli.Version(version),
		ListenAddress: ":9793",
		PlanShows:     "what each controller would do, and what waits for what",
		Description: `Runs the controllers that --controllers names. Each needs a role in the cloud:
  kubelet-certificates   approves kubelets' serving certificates   compute.auditor
  preempted              starts preempted VMs again                compute.operator
  reboots                drains Nodes and restarts their VMs       compute.operator

` + cloudconfig.CredentialsHelp,
	}
}

func main() { program().Main(&command{}) }
