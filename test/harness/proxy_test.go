package harness_test

import (
	"context"
	"errors"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/yc-node/yc-node/test/harness"
	. "github.com/yc-node/yc-node/test/suite/support"
)

var _ = Describe("The proxy", func() {
	var (
		proxy *harness.Proxy
		nodes typedcorev1.NodeInterface
	)

	BeforeEach(func() {
		suite.AddWorker("worker")
		proxy = suite.StartProxy(Must(suite.Cluster.PrunerIdentity()))
		nodes = typedcorev1.NewForConfigOrDie(Must(clientcmd.BuildConfigFromFlags("", proxy.Kubeconfig))).Nodes()
	})

	It("answers in the API server's place", func(ctx context.Context) {
		proxy.SetHooks(harness.ProxyHooks{Before: func(context.Context, harness.ProxyRequest) error {
			return apierrors.NewConflict(corev1.Resource("nodes"), "worker", errors.New("changed"))
		}})

		Expect(nodes.Delete(ctx, "worker", metav1.DeleteOptions{})).To(MatchError(apierrors.IsConflict, "IsConflict"))

		Expect(suite.NodeNames()()).To(ConsistOf("worker"))
		Expect(proxy.Requests(harness.ProxyRequest.IsNodeWrite)).To(HaveLen(1))
	})

	It("loses the answer to a write that took effect", func(ctx context.Context) {
		proxy.SetHooks(harness.ProxyHooks{After: func(context.Context, harness.ProxyRequest) error { return errors.New("lost") }})

		Expect(nodes.Delete(ctx, "worker", metav1.DeleteOptions{})).NotTo(Succeed())

		Expect(suite.NodeNames()()).To(BeEmpty())
	})

	It("breaks watches and holds requests during a partition", func(ctx context.Context) {
		stream := Must(nodes.Watch(ctx, metav1.ListOptions{}))
		defer stream.Stop()
		Eventually(stream.ResultChan()).Should(Receive(HaveField("Type", watch.Added)))

		proxy.Partition()
		Eventually(stream.ResultChan()).Should(BeClosed())
		deleted := make(chan error, 1)
		go func() { deleted <- nodes.Delete(ctx, "worker", metav1.DeleteOptions{}) }()
		Consistently(deleted, time.Second).ShouldNot(Receive())

		proxy.Heal()
		Eventually(deleted).Should(Receive(Succeed()))
	})
})
