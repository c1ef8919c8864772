package features_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/yc-node/yc-node/test/harness"
	. "github.com/yc-node/yc-node/test/suite/support"
)

var _ = Describe("What is no longer declared", func() {
	It("is removed only if the agent put it there, also after a restart", func() {
		suite.RegisterNode(harness.KubeletOptions{
			Name:        worker,
			Labels:      map[string]string{"shared": "same", "theirs": "x"},
			Annotations: map[string]string{"shared": "same"},
			Taints: []corev1.Taint{
				{Key: "shared", Effect: corev1.TaintEffectNoSchedule},
				{Key: "ours", Effect: corev1.TaintEffectNoExecute},
			},
		})
		agent := suite.StartAgent(vm, "--config="+newConfig(`
labels: {shared: same, ours: x}
annotations: {shared: same, ours: x}
taints: [{key: shared, effect: NoSchedule}, {key: ours, effect: NoSchedule}]
`))
		Eventually(node).Should(And(BeInitialized(), HaveLabel("ours", "x"), HaveAnnotation("ours", "x"),
			haveTaints("shared:NoSchedule", "ours:NoExecute", "ours:NoSchedule")))

		restart(agent)
		Expect(node()).To(And(
			lackLabel("ours"), HaveLabel("shared", "same"), HaveLabel("theirs", "x"),
			lackAnnotation("ours"), HaveAnnotation("shared", "same"), lackAnnotation(record),
			haveTaints("shared:NoSchedule", "ours:NoExecute"),
		))
	})

	It("may be set by a person afterwards, and then stays", func() {
		vm.SetAttribute(labelsKey, "team=search")
		join()
		vm.SetAttribute(labelsKey, "")
		Eventually(node).Should(lackLabel("team"))
		suite.Kubectl("label", "node", worker, "team=search")
		vm.SetAttribute(labelsKey, "later=yes")
		Eventually(node).Should(And(HaveLabel("later", "yes"), HaveLabel("team", "search")))
	})

	It("never includes the agent's own keys, whatever the record says", func() {
		join()
		suite.UpdateNode(worker, func(n *corev1.Node) {
			n.Annotations[record] = `{"version":1,"labels":["topology.kubernetes.io/zone"],"annotations":["yc-node/folder-id"]}`
		})
		Eventually(node).Should(lackAnnotation(record))
		Expect(node()).To(And(BeInitialized(), HaveField("Annotations", HaveKey(harness.FolderAnnotation))))
		Eventually(suite.AgentWrites(worker)).Should(HaveLen(3))
	})

	DescribeTable("stays, with a Warning, while the record cannot be read",
		func(text, cause string) {
			vm.SetAttribute(labelsKey, "new=yes")
			suite.RegisterNode(harness.KubeletOptions{
				Name: worker, Labels: map[string]string{"old": "yes"}, Annotations: map[string]string{record: text},
			})
			agent := suite.StartAgent(vm)
			suite.ExpectWarning(worker, "RecordUnreadable", cause, "kubectl annotate node "+worker+" "+record+"-")
			Expect(node()).To(And(BeInitialized(), HaveLabel("old", "yes"), HaveLabel("new", "yes"), HaveAnnotation(record, text)))

			By("following the remedy")
			suite.Kubectl("annotate", "node", worker, record+"-")
			Eventually(suite.AgentWarnings(agent, "RecordUnreadable")).Should(BeZero())
			Expect(node()).To(HaveLabel("old", "yes"))
		},
		Entry("as it is cut short", `{"version":1,"labels":["old"`, "not the JSON"),
		Entry("as a later release wrote it", `{"version":2,"labels":{"old":"yes"}}`, "later release"),
	)
})

var _ = Describe("A declared label that another controller keeps removing", func() {
	It("is not fought over", func() {
		vm.SetAttribute(labelsKey, "team=search")
		agent := join()
		Eventually(func() (float64, error) {
			suite.UpdateNode(worker, func(n *corev1.Node) { delete(n.Labels, "team") })
			return suite.AgentWarnings(agent, "WritesUndone")()
		}).Should(Equal(1.0))
		suite.ExpectWarning(worker, "WritesUndone", "label team", "Another controller")

		vm.SetAttribute(labelsKey, "team=search,other=yes")
		Eventually(node, promptly).Should(HaveLabel("other", "yes"))
		Expect(len(Must(suite.AgentWrites(worker)()))).To(BeNumerically("<", 20))
	})
})
