package prunercmd_test

import (
	"context"
	"errors"
	"net/http"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/yc-node/yc-node/test/fakecloud"
	"github.com/yc-node/yc-node/test/harness"
	"github.com/yc-node/yc-node/test/suite/support/fleet"
)

type check struct{ Name, Result, Detail, Fix string }

func examine(launch harness.Launch) (checks []check, exitCode int) {
	GinkgoHelper()
	launch.Args = append(launch.Args, "-o", "json")
	pruner := explain("doctor", launch)
	return decode[struct{ Checks []check }](pruner).Checks, pruner.ExitCode()
}

func haveCheck(name, result string, says ...string) OmegaMatcher {
	return ContainElement(And(HaveField("Name", name), HaveField("Result", result),
		WithTransform(func(c check) string { return c.Detail + " " + c.Fix }, fleet.Say(says...))))
}

var _ = Describe("doctor", func() {
	BeforeEach(func() { s.AddNode("witness") })

	It("passes a sound setup, and says who leads", func() {
		awaitStatus(s.Run(), "details")

		checks, exitCode := besideLeader[struct{ Checks []check }]("doctor")

		Expect(exitCode).To(BeZero())
		Expect(checks.Checks).To(And(
			HaveEach(HaveField("Result", "ok")),
			haveCheck("credentials", "ok", "VM's service account"), haveCheck("folder", "ok", fakecloud.DefaultFolder),
			haveCheck("role", "ok"), haveCheck("rights", "ok"), haveCheck("leader", "ok", "holds the Lease"), haveCheck("warnings", "ok"),
		))
	})

	It("warns of a pause, a token and no leader, and still exits 0", func() {
		s.SetPaused(true)

		checks, exitCode := examine(withEnv(tokenVariable + s.Cloud.IssueOAuthToken(fakecloud.DefaultAccount)))

		Expect(exitCode).To(BeZero())
		Expect(checks).To(And(
			haveCheck("pause", "warning", "yc-node/pause-"), haveCheck("credentials", "warning", "deprecated"), haveCheck("leader", "warning", "nobody"),
		))
	})

	It("prints a line for each check, and a fix under each failure", func() {
		pruner := explain("doctor", withEnv(tokenVariable+s.Cloud.IssueIAMToken(stranger)))

		Expect(pruner.ExitCode()).To(Equal(1))
		Expect(pruner.Stdout()).To(And(MatchRegexp(`\nFAILED +role .*\n +Fix: .*compute\.auditor`), MatchRegexp(`\nOK +rights `)))
	})

	DescribeTable("exits 1 and names the fix",
		func(given func() harness.Launch, name string, says ...string) {
			checks, exitCode := examine(given())

			Expect(exitCode).To(Equal(1))
			Expect(checks).To(haveCheck(name, "failed", says...))
			Expect(checks).NotTo(ContainElement(And(HaveField("Result", "failed"), HaveField("Fix", ""))))
		},
		Entry("for a malformed key", func() harness.Launch { return withKeyFile("{") }, "credentials", "yc iam key create"),
		Entry("for a VM without a service account", func() harness.Launch { return harness.Launch{Host: hostOf("")} }, "credentials", "Attach"),
		Entry("for an expired token", func() harness.Launch {
			defer s.Cloud.ExpireTokens()
			return withEnv(tokenVariable + s.Cloud.IssueIAMToken(fakecloud.DefaultAccount))
		}, "role", "expired"),
		Entry("for no folder", func() harness.Launch {
			host := hostOf(fakecloud.DefaultAccount)
			host.SetMetadataFault(fakecloud.MetadataFault{Status: http.StatusBadRequest})
			return harness.Launch{Host: host}
		}, "folder", "--folder-id"),
		Entry("for an empty listing", func() harness.Launch {
			s.Cloud.SetFaults(fakecloud.Faults{Blind: true})
			return harness.Launch{}
		}, "listing", "--trust-empty-folder"),
		Entry("for a folder that no Node is in", func() harness.Launch {
			s.Cloud.Grant(fakecloud.DefaultAccount, fleet.OtherFolder)
			s.Cloud.AddVM(fakecloud.Spec{Folder: fleet.OtherFolder})
			return withArgs("--folder-id=" + fleet.OtherFolder)
		}, "listing", "--folder-id"),
		Entry("for missing rights in the cluster", func() harness.Launch {
			return harness.Launch{Kubeconfig: s.KubeconfigWithoutRights()}
		}, "rights", "delete nodes", "get leases in kube-node-lease", "RBAC"),
		Entry("for an API server that is not there", func() harness.Launch {
			proxy := s.Proxy()
			proxy.SetHooks(harness.ProxyHooks{Before: func(context.Context, harness.ProxyRequest) error { return errors.New("cut") }})
			return harness.Launch{Kubeconfig: proxy.Kubeconfig}
		}, "api-server", "--api-server"),
	)
})
