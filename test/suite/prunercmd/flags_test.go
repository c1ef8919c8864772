package prunercmd_test

import (
	"context"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/yc-node/yc-node/test/harness"
	. "github.com/yc-node/yc-node/test/suite/support"
	"github.com/yc-node/yc-node/test/suite/support/fleet"
)

var _ = Describe("The command line", func() {
	It("prints the version", func() {
		for _, way := range []string{"--version", "version"} {
			pruner := Finished(s.Run(way).Program)

			Expect(pruner.ExitCode()).To(BeZero())
			Expect(pruner.Stdout()).To(Equal("yc-node-pruner test\n"))
		}
	})

	It("completes commands, flags and choices, whatever the settings are", func() {
		output := func(command string, args ...string) string {
			return Finished(s.LaunchPruner(harness.Launch{Command: command, Args: args, Env: []string{"YC_NODE_INTERVAL=never"}})).Stdout()
		}
		Expect(output("completion", "bash")).To(ContainSubstring("complete -o default -F __start_yc-node-pruner"))
		Expect(output("__complete", "d")).To(HavePrefix("doctor\t"))
		Expect(output("__complete", "plan", "--cont")).To(HavePrefix("--context\t"))
		Expect(output("__complete", "plan", "-o", "")).To(HavePrefix("text\njson\n"))
	})

	It("has help with the commands, the defaults, the credentials and each flag's variable", func() {
		pruner := Finished(s.StartPruner("--help"))

		Expect(pruner.ExitCode()).To(BeZero())
		help := pruner.Stdout()
		Expect(help).To(fleet.Say("plan", "doctor", "INTERVAL (default 10s)", "GRACE_PERIOD (default 30s)", "MIN_NODE_AGE (default 2m0s)", ":9792",
			"YANDEX_CLOUD_ACCESS_TOKEN", "YANDEX_CLOUD_FOLDER_ID", "compute.auditor"))
		ExpectFlagsWithTwins(help, 16)
	})

	It("refuses each bad setting at once, by name", func() {
		for _, bad := range []string{
			"--interval=0s", "--interval=10", "--grace-period=0s", "--grace-period=-1s", "--min-node-age=-1s",
			"--max-deletions=-1", "--max-deletions=101%", "--max-deletions=2.5%", "--prune-uninitialized-after=-1s", "--local-api-server=6443", "--out-of-service-after=-1s", "--uninitialized-warning-after=0s",
			"--folder-id=folders/b1g", "--lease-namespace=Kube_System", "--log-level=loud", "--log-format=xml",
			"--endpoint=https://" + s.Cloud.Endpoint(), "--endpoint=127.0.0.1", "--metadata-url=ftp://127.0.0.1",
			"--api-server=ftp://127.0.0.1", "--listen-address=9792", "--listen-address=" + s.Cloud.Endpoint(),
			"--kubeconfig=" + s.WriteFile("kubeconfig", "{"), "--kubeconfig=absent",
			"--service-account-key-file=absent", "--credentials-dir=absent", "--no-such-flag=1",
		} {
			pruner := Finished(s.Run(bad).Program)

			flag, _, _ := strings.Cut(bad, "=")
			Expect(pruner.ExitCode()).NotTo(BeZero(), bad)
			Expect(pruner.Logs()).To(ContainSubstring(flag), bad)
		}
		Expect(s.Cloud.Calls()).To(BeZero())
		Expect(s.Requests(harness.RequestFilter{WritesOnly: true})()).To(BeEmpty())
	})

	It("reports all bad settings together, from variables too", func() {
		pruner := Finished(s.Launch(harness.Launch{Args: []string{"--interval=0s"}, Env: []string{"YC_NODE_MAX_DELETIONS=-1"}}).Program)

		Expect(pruner.Logs()).To(fleet.Say("--interval", "--max-deletions"))
	})

	It("takes variables that end in a newline", func() {
		s.AddNode("witness")
		s.AddOrphan("orphan")
		pruner := s.Launch(withEnv("YC_NODE_INTERVAL=150ms\n", "YC_NODE_MAX_DELETIONS=1\n", "YC_NODE_TRUST_EMPTY_FOLDER=true\n", "YC_NODE_LOG_LEVEL=info\n"))

		Expect(pruner.WaitReady(context.Background())).To(Succeed())
		s.ExpectGone("orphan")
	})
})
