// Package restore_test takes etcd back in time, so it needs a control plane of its own.
package restore_test

import (
	"context"
	"strconv"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/yc-node/yc-node/test/harness"
	. "github.com/yc-node/yc-node/test/suite/support"
	"github.com/yc-node/yc-node/test/suite/support/fleet"
)

var s = fleet.NewSuite()

func TestSuite(t *testing.T) { Run(t, "Restore") }

var _ = It("After etcd is restored to an older revision, the programs redo what was lost, and serve what is new", func(ctx context.Context) {
	worker := s.AddNode("worker")
	s.AddOrphan("orphan")
	backup := Must(s.Cluster.BackUpEtcd(ctx))

	s.StartAgent(worker.VM)
	s.Run()
	s.Cloud.GrantNetworkRoles()
	controller := s.LaunchController(harness.Launch{Args: []string{"--controllers=kubelet-certificates,load-balancers", "--cluster-name=prod", "--interval=200ms"}})
	for i := range 500 {
		s.UpdateNode("worker", func(node *corev1.Node) { node.Labels["busy"] = strconv.Itoa(i) })
	}
	worker.SetAttribute("k8s-node-labels", "pool=new")
	Eventually(s.Node("worker")).Should(HaveLabel("pool", "new"))
	s.ExpectGone("orphan")
	// Each of the controller's watches gets past the backup's revision, as on a cluster in use.
	expectServed := func(name string) {
		GinkgoHelper()
		request := s.RequestCertificate("worker", "worker", worker.Target().GetAddress())
		s.Kubectl("create", "service", "loadbalancer", name, "--tcp=80")
		Eventually(s.CertificateConditions(request), 2*time.Minute).Should(Equal("Approved"))
		Eventually(s.Kubectl, 2*time.Minute).WithArguments("get", "service", name, "-o=jsonpath={.status.loadBalancer.ingress}").ShouldNot(BeEmpty())
	}
	expectServed("lost")

	Expect(s.Cluster.RestoreEtcd(ctx, backup)).To(Succeed())
	// The harness's own watch is as stale as any.
	s.Watcher = Must(s.Cluster.WatchTaints(ctx))
	Eventually(s.Node("worker"), 2*time.Minute).Should(And(HaveLabel("pool", "new"), HaveField("Labels", Not(HaveKey("busy")))))
	Eventually(s.NodeNames(), 2*time.Minute).Should(ConsistOf("worker"))
	expectServed("new")
	Eventually(controller.Ready).Should(Succeed())
})
