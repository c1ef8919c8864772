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
		Description: "Deletes Nodes whose Yandex Cloud VMs are gone, taints those whose VMs are stopped, and adds the " +
			"instance-type and preemptible labels. Any doubt keeps a Node.\n\n" +
			"Credentials, first match: a service account key (--service-account-key-file or $YANDEX_CLOUD_SERVICE_ACCOUNT_JSON), " +
			"an IAM or OAuth token ($YANDEX_CLOUD_ACCESS_TOKEN), the VM's service account. It needs the role compute.auditor.",
	}
}

func main() { program().Main(&command{}) }
