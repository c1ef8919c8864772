package harness_test

import (
	"context"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/yc-node/yc-node/test/harness"
	. "github.com/yc-node/yc-node/test/suite/support"
)

// standIn runs a shell script, with the program's arguments, in place of the program.
func standIn(script string, launch harness.Launch) harness.Launch {
	launch.Wrapper, launch.Binary = []string{"sh", "-c", script}, "stand-in"
	return launch
}

var _ = Describe("Launching a program", func() {
	It("points it at the fake cloud, and hides our environment from it", func() {
		GinkgoT().Setenv("YANDEX_CLOUD_ACCESS_TOKEN", "the developer's own")
		host := suite.AddVM("control")

		pruner := Finished(suite.LaunchPruner(standIn(`echo "$@"; env >&2; exit 2`, harness.Launch{
			Command: "plan", Args: []string{"-o", "json"}, Host: host,
		})))

		Expect(strings.Fields(pruner.Stdout())).To(HaveExactElements(
			"plan", "--endpoint="+suite.Cloud.Endpoint(), "--plaintext", "--metadata-url="+Must(host.MetadataURL()), "-o", "json"))
		Expect(pruner.Logs()).To(And(ContainSubstring("KUBECONFIG="+pruner.Kubeconfig), Not(ContainSubstring("YANDEX_CLOUD"))))
		Expect(pruner.ExitCode()).To(Equal(2))
	})

	DescribeTable("refuses an address that may not be the fake's", func(ctx context.Context, args ...string) {
		_, err := suite.Cluster.StartPruner(ctx, suite.Cloud, standIn("true", harness.Launch{Args: args}))
		Expect(err).To(MatchError(ContainSubstring("must name 127.0.0.1")))
	},
		Entry("an empty one", "--metadata-url="),
		Entry("one in a word of its own", "--endpoint", "nonsense"),
	)
})
