// Command yc-node-pruner deletes Nodes whose Yandex Cloud VMs are gone.
package main

import "github.com/yc-node/yc-node/internal/cli"

// version is set by the build.
var version = "dev"

func program() cli.Program {
	return cli.Program{
		Name:          "yc-node-pruner",
		Version:       version,
		ListenAddress: ":9792",
		PlanShows:     "every Node's verdict, and the rule that decided it",
		Description: `Deletes Nodes whose Yandex Cloud VMs are gone, taints those whose VMs are stopped,
and adds the instance-type and preemptible labels. Any doubt keeps a Node.

It needs the role compute.auditor. Its credentials are the first of:
  a service account key   --service-account-key-file, $YANDEX_CLOUD_SERVICE_ACCOUNT_JSON, --credentials-dir
  an IAM or OAuth token   $YANDEX_CLOUD_ACCESS_TOKEN, --credentials-dir
  the VM's service account`,
	}
}

func main() { program().Main(&command{}) }
