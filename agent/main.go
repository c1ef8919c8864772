// Command yc-node-agent initializes its own Node from the VM's metadata, and
// keeps it converged.
package main

import "github.com/yc-node/yc-node/internal/cli"

// version is set by make and the release.
var version string

func program() cli.Program {
	return cli.Program{
		Name:          "yc-node-agent",
		Version:       cli.Version(version),
		ListenAddress: "127.0.0.1:9791",
		PlanShows:     "what would change on the Node, and the source of each change",
		Description: `Runs on a Yandex Cloud VM, with no cloud credentials. From the VM's metadata it
gives its own Node addresses, a providerID and labels, then removes the
uninitialized taint, and keeps the Node so.`,
	}
}

func main() {
	keepSmall()
	program().Main(&command{})
}
