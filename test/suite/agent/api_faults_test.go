package agent_test

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/yc-node/yc-node/test/harness"
	. "github.com/yc-node/yc-node/test/suite/support"
)

// failWrites has the proxy answer every write to a Node with an error.
func failWrites(proxy *harness.Proxy, err error) {
	proxy.SetHooks(harness.ProxyHooks{Before: func(_ context.Context, request harness.ProxyRequest) error {
		if request.IsNodeWrite() {
			return err
		}
		return nil
	}})
}

var _ = Describe("An agent that is killed", func() {
	DescribeTable("leaves a Node that the next one finishes, with no write made twice",
		func(write int, landed bool, left OmegaMatcher) {
			vm, proxy := workerVM(), proxyForWorker()
			vm.SetAttribute("k8s-node-taints", "dedicated=gpu:NoSchedule")
			victim := suite.LaunchAgent(vm, harness.Launch{Kubeconfig: proxy.Kubeconfig})
			kill := atWrite(proxy, write, func(context.Context) error {
				victim.Kill()
				return errors.New("killed")
			})
			if landed {
				proxy.SetHooks(harness.ProxyHooks{After: kill})
			} else {
				proxy.SetHooks(harness.ProxyHooks{Before: kill})
			}
			register()
			Finished(victim)
			Expect(suite.Node(worker)()).To(left)

			Eventually(Metric(suite.StartAgent(vm), "yc_node_agent_node_initialized")).Should(Equal(1.0))
			Expect(suite.Node(worker)()).To(And(BeInitialized(), HaveTaint("dedicated")))
			Eventually(suite.AgentWrites(worker)).Should(Equal([]string{"nodes/status", "nodes"}))

			By("still knowing which taint is its own")
			vm.SetAttribute("k8s-node-taints", "")
			Eventually(suite.Node(worker)).Should(HaveField("Spec.Taints", BeEmpty()))
		},
		Entry("before its first write", 1, false, beUntouched()),
		Entry("before it hears of its first write", 1, true, And(HaveAddresses(internal, hostname), HaveTaint(harness.UninitializedTaint))),
		Entry("before its second write", 2, false, And(HaveAddresses(internal, hostname), HaveTaint(harness.UninitializedTaint))),
		Entry("before it hears of its second write", 2, true, And(BeInitialized(), HaveTaint("dedicated"))),
	)
})

var _ = Describe("An API server in trouble", func() {
	It("may restart and lose its history, while the Node and the VM change", func(ctx context.Context) {
		vm, proxy := workerVM(), proxyForWorker()
		direct := suite.JoinAgent(vm, harness.Launch{})
		// This one is cut off, so its watch resumes from a version that is gone.
		lateVM := suite.AddVM("worker-2")
		late := suite.JoinAgent(lateVM, harness.Launch{Kubeconfig: proxy.Kubeconfig})
		Eventually(func() []harness.ProxyRequest { return proxy.Requests(harness.ProxyRequest.IsWatch) }).ShouldNot(BeEmpty())
		Eventually(suite.Events("", "NodeInitialized")).Should(HaveLen(2))
		directUse, lateUse := usageOf(direct), usageOf(late)

		proxy.Partition()
		suite.DeleteNode("worker-2")
		suite.RegisterNode(harness.KubeletOptions{Name: "worker-2"})
		suite.Cluster.StopAPIServer()
		Expect(suite.Cluster.CompactEtcd(ctx)).To(Succeed())
		vm.SetPublicIP(publicIP)
		Eventually(Metric(direct, "yc_node_agent_api_writes_total", "result=error")).ShouldNot(BeZero())
		Expect(direct.Healthy()).To(Succeed())
		Expect(suite.Cluster.StartAPIServer(ctx)).To(Succeed())
		proxy.Heal()

		Eventually(suite.Node(worker)).Should(HaveAddresses(internal, external, hostname))
		Eventually(suite.Node("worker-2")).Should(BeInitialized())
		expectFollowed(vm)
		expectFollowed(lateVM)
		lists := proxy.Requests(func(r harness.ProxyRequest) bool { return r.Path == "/api/v1/nodes" && !r.IsWatch() })
		Expect(len(lists)).To(BeNumerically(">=", 2), "the watch cannot have resumed")
		Expect(len(proxy.Requests(nil))).To(BeNumerically("<", 30))
		directUse.expectNoGrowth()
		lateUse.expectNoGrowth()
	})

	It("may lose the reply to a write that it made", func() {
		proxy := proxyForWorker()
		proxy.SetHooks(harness.ProxyHooks{After: atWrite(proxy, 2, func(context.Context) error { return errors.New("lost") })})
		vm := workerVM()
		suite.JoinAgent(vm, harness.Launch{Kubeconfig: proxy.Kubeconfig})
		Expect(suite.Requests(harness.RequestFilter{Verb: "patch", Code: http.StatusOK})()).To(HaveLen(2))
		expectFollowed(vm)
	})

	It("waits as long as a 429 asks, also while the Node keeps changing", func() {
		var (
			mu    sync.Mutex
			tries []time.Time
		)
		proxy := proxyForWorker()
		proxy.SetHooks(harness.ProxyHooks{Before: func(_ context.Context, request harness.ProxyRequest) error {
			mu.Lock()
			defer mu.Unlock()
			if !request.IsNodeWrite() {
				return nil
			}
			// The status goes through, and the rest at the third try.
			tries = append(tries, time.Now())
			if len(tries) == 2 || len(tries) == 3 {
				return apierrors.NewTooManyRequests("slow down", 1)
			}
			return nil
		}})
		register()
		suite.LaunchAgent(workerVM(), harness.Launch{Kubeconfig: proxy.Kubeconfig})
		Eventually(suite.Node(worker)).Should(HaveAddresses(internal, hostname))
		Eventually(func() (*corev1.Node, error) {
			suite.UpdateNode(worker, func(node *corev1.Node) { node.Annotations["example.com/beat"] = time.Now().String() })
			return suite.Node(worker)()
		}).Should(BeInitialized())

		mu.Lock()
		defer mu.Unlock()
		Expect(tries[2].Sub(tries[1])).To(BeNumerically(">=", time.Second))
		Expect(tries[3].Sub(tries[2])).To(BeNumerically(">=", time.Second))
	})

	DescribeTable("is asked ever more slowly, with a Warning, until it takes the write",
		func(answer error, triesAtOnce int, advice string) {
			vm, proxy := workerVM(), proxyForWorker()
			agent := suite.JoinAgent(vm, harness.Launch{Kubeconfig: proxy.Kubeconfig})
			use := usageOf(agent)
			failWrites(proxy, answer)
			began := time.Now()
			vm.SetPublicIP(publicIP)
			suite.ExpectWarning(worker, "WriteFailed", advice)
			Consistently(func() int {
				return len(proxy.Requests(harness.ProxyRequest.IsNodeWrite)) - 2 - triesAtOnce*int(time.Since(began)/time.Second)
			}, aMoment/2).Should(BeNumerically("<=", 5*triesAtOnce))
			Expect(agent.Healthy()).To(Succeed())

			proxy.SetHooks(harness.ProxyHooks{})
			Eventually(suite.Node(worker)).Should(HaveAddresses(internal, external, hostname))
			Eventually(suite.AgentWarnings(agent, "WriteFailed")).Should(BeZero())
			Expect(suite.Events(worker, "WriteFailed")()).To(HaveLen(1))
			use.expectNoGrowth()
		},
		Entry("endless conflicts", apierrors.NewConflict(corev1.Resource("nodes"), worker, errors.New("changed")), 12, "others changed the Node"),
		Entry("a refusal", apierrors.NewForbidden(corev1.Resource("nodes"), worker, errors.New("no")), 1, "doctor"),
	)

	It("may throttle the list and the watch", func() {
		var reads atomic.Int32
		vm, proxy := workerVM(), proxyForWorker()
		proxy.SetHooks(harness.ProxyHooks{Before: func(_ context.Context, request harness.ProxyRequest) error {
			if request.Method == http.MethodGet && reads.Add(1) <= 4 && reads.Load()%2 == 1 {
				return apierrors.NewTooManyRequests("slow down", 0)
			}
			return nil
		}})
		suite.JoinAgent(vm, harness.Launch{Kubeconfig: proxy.Kubeconfig})
		expectFollowed(vm)
		Expect(reads.Load()).To(BeNumerically("~", 5, 1))
	})
})
