// Command yc-node-controller is the optional program that writes to Yandex Cloud.
package main

import (
	"fmt"
	"strings"

	"github.com/yc-node/yc-node/controller/internal/settings"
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
		Description: "Runs the controllers that --controllers names. Each needs roles in the cloud:\n" + describeControllers() +
			"\nWith no command, it runs as a daemon.\n\n" + cloudconfig.CredentialsHelp,
		Example: `  yc-node-controller plan worker-1    # what does this Node's reboot wait for?
  yc-node-controller doctor --context production`,
	}
}

func describeControllers() string {
	var text strings.Builder
	for _, controller := range settings.Controllers() {
		fmt.Fprintf(&text, "  %-22s %s\n  %-22s (%s)\n", controller.Name, controller.Does, "", controller.Roles)
	}
	return text.String()
}

func main() { program().Main(&command{}) }
