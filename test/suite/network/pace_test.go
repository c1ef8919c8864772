package network_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/yc-node/yc-node/test/fakecloud"
	"github.com/yc-node/yc-node/test/harness"
	. "github.com/yc-node/yc-node/test/suite/support"
)

var _ = Describe("Writes take turns and back off:", func() {
	It("twelve Services that keep changing do not starve a thirteenth", func() {
		suite.Cloud.SetLimits(fakecloud.Limits{Routes: 256, Balancers: 20})
		addNode(1)
		start()
		busy := make([]string, 12)
		for i := range busy {
			busy[i] = addService(fmt.Sprint("busy-", i), nil).Name
		}
		for _, name := range busy {
			awaitAddress(name)
		}
		suite.Cloud.SetOperationTime(time.Second)
		port := 80
		changeAll := func() {
			port++
			for _, name := range busy {
				patch(name, fmt.Sprintf(`{"spec":{"ports":[{"$patch":"replace"},{"name":"1","port":%d}]}}`, port))
			}
		}
		// Several rounds, which also makes the thirteenth the newest by a whole second.
		before := len(suite.Cloud.NetworkWrites())
		Eventually(func() int {
			changeAll()
			return len(suite.Cloud.NetworkWrites()) - before
		}).WithPolling(300 * time.Millisecond).Should(BeNumerically(">", 2*len(busy)))

		addService("quiet", nil)
		Eventually(func() string {
			changeAll()
			return address("quiet")()
		}).WithPolling(300 * time.Millisecond).ShouldNot(BeEmpty())
	})

	It("60 Services over the quota make no storm of creates, and are all served once it is raised", func() {
		const count = 60
		// The other cluster's balancer fills it.
		suite.Cloud.SetLimits(fakecloud.Limits{Routes: 256, Balancers: 1})
		addNode(1)
		for i := range count {
			addService(fmt.Sprint("web-", i), nil)
		}
		began := time.Now()
		controller := start()

		Eventually(Warnings(controller, "BalancerFailed")).Should(BeEquivalentTo(count))
		suite.AwaitListings(20)
		// A folder allows 15 operations at once, so that many may be sent before the first is refused.
		Expect(suite.Cloud.Calls(fakecloud.CreateBalancer)).To(BeNumerically("<=", 15+2*time.Since(began).Seconds()))
		suite.Cloud.SetLimits(fakecloud.Limits{Routes: 256, Balancers: 1 + count})
		Eventually(Metric(controller, "yc_node_controller_objects", "controller=load-balancers", "state=ready")).Should(BeEquivalentTo(count))
	})

	It("a heartbeat before each write of a Node's condition neither stops it nor repeats it", func() {
		addNode(1)
		beat := time.Now()
		proxy := suite.StartProxy(identity)
		proxy.SetHooks(harness.ProxyHooks{Before: func(ctx context.Context, r harness.ProxyRequest) error {
			if r.Method != http.MethodPatch || !strings.HasSuffix(r.Path, "/worker-1/status") {
				return nil
			}
			return suite.Cluster.UpdateNodeStatus(ctx, "worker-1", func(node *corev1.Node) {
				// A status keeps whole seconds, and a write that changes nothing makes no new version.
				later := beat.Add(time.Duration(len(proxy.Requests(nil))) * time.Second)
				for i, condition := range node.Status.Conditions {
					if condition.Type == corev1.NodeReady {
						node.Status.Conditions[i].LastHeartbeatTime = metav1.NewTime(later)
					}
				}
			})
		}})
		launch(harness.Launch{Kubeconfig: proxy.Kubeconfig})

		Eventually(suite.Node("worker-1")).Should(And(beRouted(), HaveCondition(corev1.NodeReady, corev1.ConditionTrue)))
		suite.AwaitListings(5)
		Expect(proxy.Requests(harness.ProxyRequest.IsNodeWrite)).To(HaveLen(1))
	})
})
