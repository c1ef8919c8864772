package obstacles_test

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/yc-node/yc-node/test/harness"
	. "github.com/yc-node/yc-node/test/suite/support"
)

var _ = Describe("The control plane", func() {
	etcd := suite.ReadyPods("component=etcd")
	addMembers := func(names ...string) (members []Machine) {
		GinkgoHelper()
		for _, name := range names {
			members = append(members, suite.AddWithKubelet(name, func(o *harness.KubeletOptions) {
				o.Labels["node-role.kubernetes.io/control-plane"] = ""
				o.StaticPods = []string{"etcd"}
			}))
		}
		Eventually(etcd).Should(ContainElements(names))
		return members
	}

	It("goes after the workers that one kubectl annotate reaches later, and each member waits for the etcd of the last", func() {
		members := addMembers("control-1", "control-2", "control-3")
		workers := []Machine{suite.AddWithKubelet("worker-1"), suite.AddWithKubelet("worker-2")}
		for _, member := range members {
			member.Kubelet.HoldPods()
		}
		suite.Start("--max-reboots=3")
		suite.AwaitListings(3)
		suite.Kubectl("annotate", "nodes", "--all", "yc-node/reboot=a new kernel")

		Eventually(members[0].Boots).Should(Equal(1))
		Expect([]int{workers[0].Boots(), workers[1].Boots()}).To(HaveEach(1))
		for i, member := range members {
			By("keeping etcd down on " + member.Name() + ", whose kubelet is Ready")
			Eventually(suite.Node(member.Name())).Should(HaveField("Status.NodeInfo.BootID", "boot-1"))
			suite.ExpectThroughListings(8, etcd, HaveLen(2))
			Expect(suite.Restarts()).To(Equal(len(workers) + i + 1))
			member.Kubelet.ReleasePods()
		}
		suite.ExpectRebooted(members[0].VM, members[1].VM, members[2].VM)
	})

	It("loses no member while another's etcd is down", func(ctx SpecContext) {
		members := addMembers("control-1", "control-2", "control-3")
		members[2].Kubelet.HoldPods()
		Expect(members[2].Kubelet.StopPods(ctx)).To(Succeed())
		suite.RequestReboot("control-1")
		suite.Start("--boot-timeout=1s")

		suite.ExpectWarning("control-1", "RebootHeld", "etcd-control-3")
		Expect(suite.Events("", "DrainStarted")()).To(BeEmpty())
		members[2].Kubelet.ReleasePods()
		suite.ExpectRebooted(members[0].VM)
	})

	It("loses no member while another has no pod of etcd at all", func() {
		addMembers("control-1", "control-2")
		suite.AddWithKubelet("control-3", func(o *harness.KubeletOptions) { o.Labels["node-role.kubernetes.io/control-plane"] = "" })
		suite.RequestReboot("control-1")
		suite.Start("--boot-timeout=1s")

		suite.ExpectWarning("control-1", "RebootHeld", "control-3", "etcd")
		Expect(suite.Events("", "DrainStarted")()).To(BeEmpty())
	})

	It("loses no member while another has hung, and its Node still says Ready", func() {
		members := addMembers("control-1", "control-2", "control-3")
		members[2].Kubelet.Stop()
		renewed := time.Now().Add(-35 * time.Second).UTC().Format(metav1.RFC3339Micro)
		suite.Kubectl("patch", "-n=kube-node-lease", "lease/control-3", "--type=merge", `-p={"spec":{"renewTime":"`+renewed+`"}}`)
		suite.RequestReboot("control-1")
		suite.Start("--boot-timeout=1s")

		suite.ExpectWarning("control-1", "RebootHeld", "control-3", "Lease")
		Expect(suite.Events("", "DrainStarted")()).To(BeEmpty())
		members[2].Kubelet.Resume()
		suite.ExpectRebooted(members[0].VM)
	})

	It("keeps a member that has lost its role", func() {
		members := addMembers("control-1", "control-2", "control-3")
		suite.Start("--max-reboots=2")
		Eventually(suite.Kubectl).WithArguments("get", "configmaps", "-n=kube-system", "-o=yaml").Should(ContainSubstring("control-3"))
		suite.Kubectl("label", "nodes", "control-2", "control-3", "node-role.kubernetes.io/control-plane-")
		members[1].Kubelet.HoldPods()
		suite.RequestReboot("control-2", "control-3")

		Eventually(members[1].Boots).Should(Equal(1))
		suite.ExpectThroughListings(10, suite.Restarts, Equal(1))
		members[1].Kubelet.ReleasePods()
		suite.ExpectRebooted(members[1].VM, members[2].VM)
	})

	Context("with a member whose Node has vanished", func() {
		var first Machine
		var leader *harness.Program
		BeforeEach(func() {
			members := addMembers("control-1", "control-2", "control-3", "control-4")
			first, leader = members[0], suite.Start()
			suite.AwaitListings(5)
			members[3].Kubelet.Stop()
			members[3].Delete()
			suite.DeleteNode("control-4")
			suite.RequestReboot("control-1")
			suite.ExpectWarning("control-1", "RebootHeld", "control-4", "--control-plane-size")
			Expect(leader.Stop()).To(Succeed())
		})

		It("waits, also under a new leader, until the member is replaced", func() {
			leader = suite.Start()
			Eventually(Warnings(leader, "RebootHeld")).Should(Equal(1.0))
			// Longer than a control-plane Node waits for more requests in any case.
			suite.ExpectThroughListings(30, suite.Restarts, BeZero())
			addMembers("control-5")
			suite.ExpectRebooted(first.VM)
		})

		It("goes on once the operator says that it is smaller", func() {
			suite.Start("--control-plane-size=3")
			suite.ExpectRebooted(first.VM)
		})
	})

	It("of two members is not rebooted, since either would take the quorum with it", func() {
		addMembers("control-1", "control-2")
		suite.RequestReboot("control-1")
		suite.Start("--boot-timeout=1s")

		suite.ExpectWarning("control-1", "RebootHeld", "--control-plane-size")
		Expect(suite.Events("", "DrainStarted")()).To(BeEmpty())
	})
})
