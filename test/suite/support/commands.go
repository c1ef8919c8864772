package support

import (
	"regexp"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/yc-node/yc-node/test/harness"
)

// RunReadOnly runs a command such as plan to its end, and checks that nobody wrote meanwhile.
func (s *Suite) RunReadOnly(launch func() *harness.Program) *harness.Program {
	GinkgoHelper()
	return s.RunReadOnlyAs("", launch)
}

// RunReadOnlyAs judges only one user's requests, since a daemon that runs
// beside the command may send an Event at any moment.
func (s *Suite) RunReadOnlyAs(user string, launch func() *harness.Program) *harness.Program {
	GinkgoHelper()
	Expect(s.Cluster.ForgetRequests()).To(Succeed())
	// An earlier request can reach the audit log late, so its time decides.
	started := time.Now()
	program := Finished(launch())
	// An access review is a question, though its verb is create.
	Expect(s.Requests(harness.RequestFilter{User: user, WritesOnly: true})()).NotTo(ContainElement(And(
		HaveField("Time", BeTemporally(">", started)),
		HaveField("Resource", Not(Equal("selfsubjectaccessreviews"))),
	)))
	return program
}

// ExpectFlagsWithTwins checks that help has so many flags, and each one's variable.
func ExpectFlagsWithTwins(help string, atLeast int) {
	GinkgoHelper()
	flags := regexp.MustCompile(`(?m)^ {6}--([a-z-]+)`).FindAllStringSubmatch(help, -1)
	Expect(len(flags)).To(BeNumerically(">=", atLeast))
	for _, flag := range flags {
		if flag[1] != "version" {
			Expect(help).To(ContainSubstring("$YC_NODE_" + strings.ToUpper(strings.ReplaceAll(flag[1], "-", "_"))))
		}
	}
}

// KubeconfigWithoutRights is that of a user whom the API server knows and allows nothing.
func (s *Suite) KubeconfigWithoutRights() string {
	GinkgoHelper()
	return Must(s.Cluster.Kubeconfig(Must(s.Cluster.User("nobody"))))
}

// ShowGoInternals matches a text with a name or a wording from Go's own libraries.
func ShowGoInternals() OmegaMatcher {
	return MatchRegexp(`strconv|netip|slog:|time: |\*?v1\.[A-Z]|Go (struct|value)|rpc error|desc = |context (deadline|canceled)|%!`)
}
