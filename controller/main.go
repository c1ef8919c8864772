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
		PlanShows:     "what each controller would do, and what it is waiting for",
		Description: `Runs the controllers that --controllers names. Each needs roles in the cloud:
  kubelet-certificates   approves kubelets' serving certificates   compute.auditor
  preempted              starts preempted VMs again                compute.operator
  reboots                drains Nodes and restarts their VMs       compute.operator
  routes                 routes each Node's pod CIDR to its VM     compute.auditor, vpc.privateAdmin
  load-balancers         serves Services of type LoadBalancer      compute.auditor, vpc.viewer,
                                                                   load-balancer.admin, vpc.publicAdmin

With no command, it runs as a daemon.

` + cloudconfig.CredentialsHelp,
		Example: `  yc-node-controller plan worker-1    # what does this Node's reboot wait for?
  yc-node-controller doctor --context production`,
	}
}

func main() { program().Main(&command{}) }
