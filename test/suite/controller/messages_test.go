package controller_test

import (
	"regexp"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/yc-node/yc-node/test/fakecloud"
	"github.com/yc-node/yc-node/test/harness"
	. "github.com/yc-node/yc-node/test/suite/support"
)

var _ = Describe("No message shows Go's internals", func() {
	programs := map[string]func(harness.Launch) *harness.Program{
		harness.AgentName: func(l harness.Launch) *harness.Program {
			return suite.LaunchAgent(suite.Cloud.AddVM(fakecloud.Spec{}), l)
		},
		harness.PrunerName:     suite.LaunchPruner,
		harness.ControllerName: suite.LaunchController,
	}

	It("for a bad value in any variable", func() {
		for name, start := range programs {
			help := Finished(start(harness.Launch{Args: []string{"--help"}})).Stdout()
			var env []string
			for _, variable := range regexp.MustCompile(`YC_NODE_\w+`).FindAllString(help, -1) {
				env = append(env, variable+"=:?/")
			}

			program := Finished(start(harness.Launch{Env: env}))

			Expect(program.ExitCode()).To(Equal(1), name)
			Expect(program.Logs()).To(And(ContainSubstring("want true or false"), Not(ShowGoInternals())), name)
		}
	})

	It("for a cloud that is down, or does not offer TLS", func() {
		for _, args := range [][]string{nil, {"--plaintext=false"}} {
			suite.Cloud.SetFaults(fakecloud.Faults{Down: args == nil})

			doctor := Finished(launch("reboots", "doctor", args...))

			Expect(doctor.Stdout()).To(And(ContainSubstring("Unavailable"), Not(ShowGoInternals())))
		}
	})
})
