package harness_test

import (
	"context"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/yc-node/yc-node/test/fakecloud"
	"github.com/yc-node/yc-node/test/harness"
	. "github.com/yc-node/yc-node/test/suite/support"
)

var _ = Describe("The end of a spec", func() {
	log := func(line string) {
		Finished(suite.LaunchAgent(suite.AddVM("worker"), standIn("echo '"+line+"' >&2", harness.Launch{})))
	}
	secret := func() string { return suite.Cloud.IssueIAMToken(fakecloud.DefaultAccount) }

	DescribeTable("fails it for", func(ctx context.Context, misbehave func(), complaint string) {
		misbehave()
		Expect(suite.FinishSpec(ctx)).To(MatchError(ContainSubstring(complaint)))
	},
		Entry("a data race", func() { log("WARNING: DATA RACE") }, "crashed"),
		Entry("a panic", func() { log("panic: runtime error") }, "crashed"),
		Entry("a secret in a log", func() { log(secret()) }, "a secret reached the output"),
		Entry("a secret on a Node", func() {
			suite.StartKubelet(harness.KubeletOptions{Name: "worker", Annotations: map[string]string{"note": secret()}})
		}, "a secret reached the Node worker"),
		Entry("a secret in an Event", func() {
			Must(suite.Cluster.Client.CoreV1().Events(metav1.NamespaceDefault).Create(context.Background(), &corev1.Event{
				ObjectMeta:     metav1.ObjectMeta{Name: "leak"},
				InvolvedObject: corev1.ObjectReference{Kind: "Node", Name: "worker"},
				Reason:         "Leak",
				Message:        secret(),
			}, metav1.CreateOptions{}))
			Expect(suite.Messages("worker", "Leak")()).To(HaveLen(1))
		}, "a secret reached the Event Leak"),
		Entry("a taint that left early", func() {
			suite.StartKubelet(harness.KubeletOptions{Name: "worker"})
			suite.UpdateNode("worker", untaint)
		}, "lost the uninitialized taint"),
	)

	Context("in an Ordered container", Ordered, func() {
		var worker *fakecloud.VM
		BeforeAll(func() { worker, _ = suite.AddWorker("worker") })

		DescribeTable("waits for the last spec", func() {
			Expect(suite.Node("worker")()).To(HaveField("Spec.ProviderID", worker.ProviderID()))
		}, Entry("the first"), Entry("the second"))
	})
})
