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
		Description: `Runs on every node, with no cloud credentials. It reads the VM's metadata, gives
its own Node addresses, a providerID and labels, and then removes the
uninitialized taint. After that it keeps the Node up to date.

With no command, it runs as a daemon.`,
		Example: `  yc-node-agent doctor    # why is this Node not initialized?
  yc-node-agent plan      # what would change on it?`,
	}
}

func main() {
	keepSmall()
	program().Main(&command{})
}
