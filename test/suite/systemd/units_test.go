package systemd_test

import (
	"regexp"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/yc-node/yc-node/test/harness"
	"github.com/yc-node/yc-node/test/suite/support"
)

var _ = Describe("The units", Ordered, ContinueOnFailure, func() {
	var m machine
	var analyze string
	BeforeAll(func() { m, analyze = newMachine(), support.Must(harness.Tool("systemd-analyze")) })

	for _, role := range []string{"agent", "pruner", "controller"} {
		program := "yc-node-" + role

		Describe(program+".service", func() {
			It("passes systemd-analyze verify without a remark", func() {
				unit := suite.WriteFile(program+".service", strings.Replace(readFile(m.unitFile(program)), "ExecStart=", "ExecStart="+m.root, 1))
				session := run(command(analyze, "verify", "--recursive-errors=no", unit))
				Expect(session.ExitCode()).To(BeZero())
				// A mistyped option is only a remark.
				Expect(string(session.Err.Contents())).NotTo(ContainSubstring(program))
			})

			It("has an exposure of 2.0 or lower", func() {
				Expect(output(command(analyze, "security", "--offline=true", "--threshold=20", m.unitFile(program)))).
					To(ContainSubstring("Overall exposure level for " + program))
			})

			It("is watched, and restarted for ever", func() {
				Expect(m.setting(program, "Type")).To(ConsistOf("notify"))
				Expect(m.setting(program, "WatchdogSec")).To(HaveLen(1))
				Expect(m.setting(program, "Restart")).To(ConsistOf("always"))
				Expect(m.setting(program, "StartLimitIntervalSec")).To(ConsistOf("0"))
			})

			It("runs as a user that the package creates, the only one beside root to read its credentials", func() {
				Expect(m.setting(program, "User")).To(ConsistOf(program))
				Expect(readFile(m.path("/usr/lib/sysusers.d/yc-node.conf"))).To(MatchRegexp(`(?m)^u %s +- `, program))
				Expect(readFile(m.path("/usr/lib/tmpfiles.d/yc-node.conf"))).To(MatchRegexp(`(?m)^d /etc/yc-node/%s +0750 root %s$`, role, program))
			})

			It("has an environment file that names only real settings, in its comments too", func() {
				help := output(command(m.path("/usr/bin/"+program), "--help"))
				variables := regexp.MustCompile(`YC_NODE_\w+`)
				Expect(variables.FindAllString(readFile(m.path("/etc/yc-node/"+role+".env")), -1)).
					To(HaveEach(BeElementOf(variables.FindAllString(help, -1))))
			})
		})
	}

	It("start the agent after the network and before any kubelet", func() {
		Expect(m.setting(harness.AgentName, "Wants")).To(ContainElement("network-online.target"))
		Expect(m.setting(harness.AgentName, "After")).To(ContainElement("network-online.target"))
		Expect(m.setting(harness.AgentName, "Before")).To(ContainElements("kubelet.service", "k3s.service", "k3s-agent.service"))
	})

	It("leave the agent netlink, D-Bus, inotify and the boot ID", func() {
		Expect(m.setting(harness.AgentName, "RestrictAddressFamilies")).To(ContainElements("AF_NETLINK", "AF_UNIX", "AF_INET"))
		for _, option := range []string{"ProcSubset", "PrivateNetwork", "InaccessiblePaths", "IPAddressDeny"} {
			Expect(m.setting(harness.AgentName, option)).To(BeEmpty(), option)
		}
		Expect(m.setting(harness.AgentName, "SystemCallFilter")).To(HaveExactElements("@system-service", "~@privileged", "@resources"))
	})
})
