package faults_test

import (
	"context"
	"net/http"
	"strings"
	"syscall"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/yc-node/yc-node/test/harness"
	. "github.com/yc-node/yc-node/test/suite/support"
)

var _ = Describe("A change of leader", func() {
	BeforeEach(func() { s.AddNode("witness") })
	onDeletion := func(do func(context.Context) error) harness.ProxyHook {
		return func(ctx context.Context, request harness.ProxyRequest) error {
			if request.Method != http.MethodDelete {
				return nil
			}
			return do(ctx)
		}
	}

	It("does not refill the budget, which may be a percentage", func() {
		s.AddOrphans(5)
		first := s.Run("--max-deletions=30%")
		Eventually(first.Warnings("BudgetExhausted")).Should(BeEquivalentTo(3))
		Expect(first.Stop()).To(Succeed())

		second := s.Run("--max-deletions=2")
		Eventually(second.Warnings("BudgetExhausted")).Should(BeEquivalentTo(3))
		Expect(s.NodeNames()()).To(HaveLen(4))
		Expect(s.Events("", "NodeDeleted")()).To(HaveLen(2))
	})

	It("leaves a deletion that SIGTERM interrupts on record", func() {
		s.AddOrphan("orphan")
		proxy, pruners := s.Proxy(), make(chan *harness.Program, 1)
		proxy.SetHooks(harness.ProxyHooks{Before: onDeletion(func(context.Context) error { return (<-pruners).Signal(syscall.SIGTERM) })})
		pruner := s.RunBehind(proxy)
		pruners <- pruner.Program

		Expect(Finished(pruner.Program).LogRecords("NodeDeleted")).To(HaveLen(1))
		Expect(s.Events("orphan", "NodeDeleted")()).To(HaveLen(1))
	})

	It("has the next leader report a deletion whose reply the last never saw", func(_ context.Context) {
		s.AddOrphan("orphan")
		proxy := s.Proxy()
		proxy.SetHooks(harness.ProxyHooks{After: onDeletion(func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() })})
		first := s.RunBehind(proxy)
		s.ExpectGone("orphan")
		first.Kill()
		Expect(first.Logs()).To(MatchRegexp(`deleting the Node.*orphan`))

		s.Run()
		s.ExpectTold("orphan", "NodeDeleted", "did not see")
	})
})

var _ = Describe("A 404 that is not the API server's", func() {
	It("does not make the pruner forget a Node, or take its kubelet for silent", func() {
		s.AddNode("witness")
		s.AddOrphan("orphan")
		proxy := s.Proxy()
		answer404 := func(prefix string) {
			proxy.SetHooks(harness.ProxyHooks{Before: func(_ context.Context, request harness.ProxyRequest) error {
				if strings.HasPrefix(request.Path, prefix) {
					return &apierrors.StatusError{ErrStatus: metav1.Status{Status: metav1.StatusFailure, Code: http.StatusNotFound, Reason: metav1.StatusReasonNotFound}}
				}
				return nil
			}})
		}
		answer404("/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/")
		s.RunBehind(proxy)
		s.ExpectTold("orphan", "LeaseUnreadable")

		answer404("/api/v1/nodes/orphan")
		s.ExpectTold("orphan", "WriteFailed")
		proxy.SetHooks(harness.ProxyHooks{})
		s.ExpectGone("orphan")
	})
})
