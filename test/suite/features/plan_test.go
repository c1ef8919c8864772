package features_test

import (
	"encoding/json"
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/yc-node/yc-node/test/fakecloud"
	"github.com/yc-node/yc-node/test/harness"
	. "github.com/yc-node/yc-node/test/suite/support"
)

// explain runs doctor or plan to its end, and checks that it changed nothing.
func explain(command string, launch harness.Launch) *harness.Program {
	GinkgoHelper()
	launch.Command = command
	run := func() *harness.Program { return suite.LaunchAgent(vm, launch) }
	if launch.Kubeconfig != "" {
		return suite.RunReadOnly(run)
	}
	// It has an agent's rights under another name, which tells it from a running agent.
	const name = "command"
	identity := Must(suite.Cluster.AgentIdentity(name))
	launch.Kubeconfig = Must(suite.Cluster.Kubeconfig(identity))
	return suite.RunReadOnlyAs(harness.AgentUser(name), run)
}

// explainInJSON returns what explain printed, and its exit status.
func explainInJSON[Result planResult | doctorResult](command string, launch harness.Launch) (result Result, status int) {
	GinkgoHelper()
	launch.Args = slices.Concat(launch.Args, []string{"-o", "json"})
	program := explain(command, launch)
	Expect(json.Unmarshal([]byte(program.Stdout()), &result)).To(Succeed(), program.Logs())
	return result, program.ExitCode()
}

type plannedChange struct {
	Field, Key, Value, Was, Source string
	Remove                         bool
}

type planResult struct {
	Node     string
	Changes  []plannedChange
	Warnings []struct{ Reason, Message string }
}

var _ = Describe("yc-node-agent plan", func() {
	Describe("for a new Node", Ordered, func() {
		var (
			launch harness.Launch
			config string
		)
		BeforeAll(func() {
			vm.Update(func(s *fakecloud.Spec) { s.Labels["rack"], s.Attributes[taintsKey] = "r1", "dedicated=gpu:NoSchedule" })
			config = newConfig("labels:\n  team: search\n")
			launch.Args = []string{"--config=" + config, "--vm-labels=rack"}
			register()
		})

		It("shows people each change with its source, and exits 2", func() {
			plan := explain("plan", launch)
			Expect(plan.ExitCode()).To(Equal(2))
			Expect(plan.Logs()).To(BeEmpty())
			Expect(plan.Stdout()).To(And(
				MatchRegexp(`^ACTION +FIELD +KEY +OLD +NEW +SOURCE\nset +addresses +- +- +InternalIP=\S+ Hostname=worker-1 +metadata\n`),
				MatchRegexp(`set +providerID +- +- +%s +metadata\n`, vm.ProviderID()),
				MatchRegexp(`set +label +team +- +search +\S+config.yaml line 2\n`),
				MatchRegexp(`set +label +vm.yandex.cloud/rack +- +r1 +VM label rack\n`),
				MatchRegexp(`set +taint +dedicated:NoSchedule +- +gpu +metadata key k8s-node-taints\n`),
				MatchRegexp(`remove +taint +%s:NoSchedule .*\n$`, harness.UninitializedTaint),
			))
		})

		It("gives in JSON what the daemon then does", func() {
			plan, status := explainInJSON[planResult]("plan", launch)
			Expect(status).To(Equal(2))
			Expect(plan.Node).To(Equal(worker))
			Expect(plan.Changes).To(HaveEach(HaveField("Source", Not(BeEmpty()))))

			want := Must(node())
			for _, change := range plan.Changes {
				switch change.Field {
				case "label":
					want.Labels[change.Key] = change.Value
				case "annotation":
					want.Annotations[change.Key] = change.Value
				}
			}
			agent := suite.JoinAgent(vm, launch)
			Expect(node()).To(And(HaveField("Labels", want.Labels), HaveField("Annotations", want.Annotations)))
			Expect(agent.Stop()).To(Succeed())
		})

		It("then has nothing to change, and exits 0", func() {
			plan := explain("plan", launch)
			Expect(plan.ExitCode()).To(BeZero())
			Expect(plan.Stdout()).To(ContainSubstring("nothing"))

			plan = explain("plan", harness.Launch{Args: launch.Args, Env: []string{"YC_NODE_OUTPUT=json"}})
			Expect(plan.ExitCode()).To(BeZero())
			Expect(plan.Stdout()).To(MatchJSON(`{"node": "worker-1", "changes": [], "warnings": []}`))
		})

		It("shows the value that a change would replace", func() {
			save(config, "labels:\n  team: ads\n")
			Expect(explain("plan", launch).Stdout()).To(MatchRegexp(`set +label +team +search +ads `))
		})

		It("takes its own Node's name, and no other", func() {
			Expect(explain("plan", harness.Launch{Args: []string{"node/" + worker}}).ExitCode()).To(Equal(2))
			Expect(explain("plan", harness.Launch{Args: []string{"worker-2"}}).Logs()).To(ContainSubstring("run plan on that Node's machine"))
		})

		It("previews an edit of the config, with what it would remove and skip", func() {
			save(config, "labels:\n  bad: two words\n")
			plan, status := explainInJSON[planResult]("plan", launch)
			Expect(status).To(Equal(2))
			Expect(plan.Changes).To(ContainElement(plannedChange{Field: "label", Key: "team", Remove: true, Was: "search", Source: "a declaration that was removed"}))
			Expect(plan.Warnings).To(ConsistOf(HaveField("Reason", "DeclarationSkipped")))
		})
	})

	It("says why it would leave a Node alone, and exits 1", func() {
		suite.RegisterNode(harness.KubeletOptions{Name: worker, ProviderID: "yandex://fhm0an0older0machine"})
		plan := explain("plan", harness.Launch{})
		Expect(plan.ExitCode()).To(Equal(1))
		Expect(plan.Stdout()).To(ContainSubstring("Warning ProviderIDMismatch"))
	})

	DescribeTable("prints no plan, names the cause and exits 1",
		func(fault fakecloud.MetadataFault, config, cause string) {
			vm.SetMetadataFault(fault)
			plan := explain("plan", harness.Launch{Args: []string{"--config=" + newConfig(config), "--output=json"}})
			Expect(plan.ExitCode()).To(Equal(1))
			Expect(plan.Stdout()).To(BeEmpty())
			Expect(plan.Logs()).To(ContainSubstring(cause))
		},
		Entry("without a Node", fakecloud.MetadataFault{}, "{}", `"worker-1" not found`),
		Entry("without metadata", fakecloud.MetadataFault{Status: 400}, "{}", "gce_http_endpoint"),
		Entry("with a bad config", fakecloud.MetadataFault{}, "lables: {}", "line 1: lables"),
	)
})
