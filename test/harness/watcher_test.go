package harness_test

import (
	"context"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/yc-node/yc-node/test/harness"
	. "github.com/yc-node/yc-node/test/suite/support"
)

func untaint(node *corev1.Node) { node.Spec.Taints = nil }

var _ = Describe("The taint watcher", func() {
	It("accepts a Node that is complete when its taint leaves", func(ctx context.Context) {
		options := harness.InitializedOn(suite.AddVM("worker"))
		options.Untainted = false
		suite.StartKubelet(options)
		Expect(suite.Node("worker")()).NotTo(BeInitialized())

		suite.UpdateNode("worker", untaint)

		Expect(suite.Node("worker")()).To(BeInitialized())
		Expect(suite.Watcher.Check(ctx)).To(Succeed())
	})

	It("reports a Node that was untainted early, though it is gone by now", func(ctx context.Context) {
		suite.StartKubelet(harness.KubeletOptions{Name: "worker", ProviderID: "yandex://id"})
		Expect(suite.Watcher.Check(ctx)).To(Succeed())
		suite.UpdateNode("worker", untaint)
		suite.DeleteNode("worker")

		Expect(suite.Watcher.Check(ctx)).To(MatchError(And(
			ContainSubstring("worker"), ContainSubstring(corev1.LabelFailureDomainBetaRegion),
			ContainSubstring("an IP address"), Not(ContainSubstring("providerID")),
		)))
	})

	It("still reports one after a compaction and a restart of the API server", func(ctx context.Context) {
		suite.StartKubelet(harness.KubeletOptions{Name: "worker"})
		before := suite.Cluster.APIServer().PID()
		Expect(suite.Cluster.CompactEtcd(ctx)).To(Succeed())
		Expect(suite.Cluster.RestartAPIServer(ctx)).To(Succeed())
		Expect(suite.Cluster.APIServer().PID()).NotTo(Equal(before))

		suite.UpdateNode("worker", untaint)

		Expect(suite.Watcher.Check(ctx)).To(MatchError(ContainSubstring("providerID")))
	})
})
