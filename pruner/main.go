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
		PlanShows:     "which Nodes would be deleted or kept, and why",
		Description: `Deletes Nodes whose Yandex Cloud VMs are gone, taints those whose VMs are stopped,
and adds the instance-type and preemptible labels. When in doubt, it keeps a Node.

With no command, it runs as a daemon. It needs the cloud role compute.auditor.

` + cloudconfig.CredentialsHelp,
		Example: `  yc-node-pruner plan worker-1    # why is this Node still there?
  yc-node-pruner doctor --context production`,
	}
}

func main() { program().Main(&command{}) }
