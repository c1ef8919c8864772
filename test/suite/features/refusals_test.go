package features_test

import (
	"context"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/yc-node/yc-node/test/fakecloud"
	"github.com/yc-node/yc-node/test/harness"
	. "github.com/yc-node/yc-node/test/suite/support"
)

// guard is a cluster's own policy. It judges only Nodes labeled guarded, so
// the other specs never meet it.
const guard = `
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: guard}
spec:
  matchConstraints:
    objectSelector: {matchLabels: {guarded: "true"}}
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [nodes]}]
  variables:
    - {name: taints, expression: "object.spec.?taints.orValue([]).map(t, t.key)"}
  validations:
    - expression: "!object.metadata.labels.exists(key, key.startsWith('banned'))"
      message: that label is banned
    - expression: "!('banned' in variables.taints) && !('yc-node/maintenance' in variables.taints)"
      message: that taint is banned
    - expression: "oldObject == null || 'sticky' in variables.taints || !oldObject.spec.?taints.orValue([]).exists(t, t.key == 'sticky')"
      message: that taint must stay
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: guard}
spec: {policyName: guard, validationActions: [Deny]}
`

var _ = Describe("Under an admission policy", func() {
	var agent *harness.Program
	start := func() {
		GinkgoHelper()
		suite.RegisterNode(harness.KubeletOptions{Name: worker, Labels: map[string]string{"guarded": "true"}})
		agent = suite.StartAgent(vm)
	}
	BeforeEach(func(ctx context.Context) {
		Must(suite.Cluster.Kubectl(ctx, guard, "apply", "--validate=false", "-f", "-"))
		probe := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "probe", Labels: map[string]string{"guarded": "true", "banned": ""}}}
		Eventually(func() error {
			_, err := suite.Cluster.Client.CoreV1().Nodes().Create(ctx, probe, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
			return err
		}).Should(MatchError(ContainSubstring("that label is banned")))
	})

	It("plan and doctor tell of a refusal, which only the running agent can know", func() {
		vm.SetAttribute(labelsKey, "banned-1=x")
		start()
		Eventually(suite.AgentWarnings(agent, "DeclarationSkipped")).Should(Equal(1.0))
		_, port, _ := strings.Cut(agent.Address, ":")

		for _, address := range []string{agent.Address, ":" + port} {
			beside := harness.Launch{Args: []string{"--listen-address=" + address}}
			doctor, plan := explain("doctor", beside), explain("plan", beside)
			Expect([]int{doctor.ExitCode(), plan.ExitCode()}).To(HaveEach(1))
			Expect(doctor.Stdout()).To(MatchRegexp(`FAILED +warnings +the running agent reports DeclarationSkipped`))
			Expect(plan.Stdout()).To(ContainSubstring("Warning DeclarationSkipped"))
		}
		Expect(agent.Stop()).To(Succeed())
		Expect(explain("doctor", harness.Launch{Args: []string{"--listen-address=" + agent.Address}}).Stdout()).To(MatchRegexp(`SKIPPED +warnings .*no agent answers`))
	})

	It("refused labels are named and skipped, the rest go on, and they are not asked for at every turn", func() {
		vm.SetAttribute(labelsKey, "a=1,banned-1=x,c=3,banned-2=x,e=5")
		start()
		suite.ExpectWarning(worker, "DeclarationSkipped", "label banned-1", "that label is banned")
		suite.ExpectWarning(worker, "DeclarationSkipped", "label banned-2")
		Expect(node()).To(And(BeInitialized(), HaveLabel("a", "1"), HaveLabel("c", "3"), HaveLabel("e", "5")))
		Expect(Must(node()).Annotations[record]).NotTo(ContainSubstring("banned"))

		vm.SetAttribute(labelsKey, "a=2,banned-1=x,banned-2=x")
		Eventually(node, promptly).Should(And(HaveLabel("a", "2"), lackLabel("c")))
		Expect(agent.Metric("yc_node_agent_api_writes_total", "result=error")).To(Equal(1.0))
		Expect(suite.Events(worker, "WriteFailed")()).To(BeEmpty())
	})

	It("a refused taint keeps a new Node uninitialized", func() {
		vm.SetAttribute(taintsKey, "fine:NoSchedule,banned:NoSchedule")
		start()
		suite.ExpectWarning(worker, "TaintNotApplied", "taint banned:NoSchedule", "stays uninitialized")
		Expect(node()).To(HaveTaint(harness.UninitializedTaint))

		vm.SetAttribute(taintsKey, "fine:NoSchedule")
		Eventually(node, promptly).Should(And(BeInitialized(), haveTaints("fine:NoSchedule")))
	})

	It("a taint that may not be removed stays ours, a Warning names the value to set, and other changes go on", func() {
		vm.SetAttribute(taintsKey, "sticky:NoSchedule,loose:NoSchedule")
		start()
		Eventually(node).Should(BeInitialized())

		vm.Update(func(s *fakecloud.Spec) { s.Attributes[taintsKey], s.Attributes[labelsKey] = "", "later=yes" })
		suite.ExpectWarning(worker, "RemovalRefused", "sticky", "allowedKeys")
		Expect(node()).To(And(haveTaints("sticky:NoSchedule"), HaveLabel("later", "yes")))

		By("opening the policy, and restarting the agent as the chart then does")
		suite.UpdateNode(worker, func(n *corev1.Node) { delete(n.Labels, "guarded") })
		restart(agent)
		Eventually(node).Should(haveTaints())
	})

	It("a refused maintenance taint keeps a new Node uninitialized until the maintenance is over", func() {
		vm.Update(func(s *fakecloud.Spec) { s.Maintenance = fakecloud.Terminate })
		start()
		suite.ExpectWarning(worker, "TaintNotApplied", "yc-node/maintenance", "stays uninitialized")
		Expect(node()).To(And(HaveTaint(harness.UninitializedTaint), HaveCondition(maintenance, corev1.ConditionTrue)))

		vm.Update(func(s *fakecloud.Spec) { s.Maintenance = fakecloud.NoMaintenance })
		Eventually(node, promptly).Should(BeInitialized())
	})
})
