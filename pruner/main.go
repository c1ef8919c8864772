// Command yc-node-pruner deletes Nodes whose Yandex Cloud VMs are gone.
package main

import (
	"github.com/yc-node/yc-node/internal/cli"
	"github.com/yc-node/yc-node/internal/cloudconfig"
)

// version is set by make and the release.
var version string

func program() cli.Program {
	return cli.Program{
		Name:          "yc-node-pruner",
		Version:       cli.Version(version),
		ListenAddress: ":9792",
		PlanShows:     "every Node's verdict, and the rule that decided it",
		Description: `Deletes Nodes whose Yandex Cloud VMs are gone, taints those whose VMs are stopped,
and adds the instance-type and preemptible labels. Any doubt keeps a Node.

It needs the role compute.auditor. ` + cloudconfig.CredentialsHelp,
	}
}

func main() { program().Main(&command{}) }
