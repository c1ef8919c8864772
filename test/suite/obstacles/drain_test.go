package obstacles_test

import (
	"net/http"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	. "github.com/yc-node/yc-node/test/suite/support"
)

const job = `
apiVersion: batch/v1
kind: Job
metadata: {name: report}
spec:
  template:
    metadata: {labels: {app: report, drain: skip}}
    spec: {restartPolicy: Never, nodeSelector: {kubernetes.io/hostname: worker}, containers: [{name: a, image: a}]}
`

const bareAndEmptyDirPods = `
apiVersion: v1
kind: Pod
metadata: {name: bare, labels: {drain: skip}}
spec: {nodeName: worker, containers: [{name: a, image: a}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: cache}
spec:
  selector: {matchLabels: {app: cache}}
  template:
    metadata: {labels: {app: cache, drain: skip}}
    spec: {nodeSelector: {kubernetes.io/hostname: worker}, containers: [{name: a, image: a}], volumes: [{name: a, emptyDir: {}}]}
`

var _ = Describe("A drain", func() {
	var worker Machine
	BeforeEach(func() { worker = suite.AddWithKubelet("worker") })

	It("passes a budget that its operator opens only after a cordon", func() {
		suite.DeployWeb(1, 0, "worker")
		suite.RequestReboot("worker")
		suite.Start()

		Eventually(suite.Node("worker")).Should(HaveField("Spec.Unschedulable", true))
		suite.ExpectThroughListings(5, suite.Node("worker"), HaveField("Spec.Unschedulable", true))
		suite.Kubectl("patch", "pdb", "web", "--type=merge", `--patch={"spec":{"maxUnavailable":1}}`)
		suite.ExpectRebooted(worker.VM)
	})

	It("evicts a Job's pod that has not started", func() {
		worker.Kubelet.HoldPods()
		suite.Apply(job)
		Eventually(suite.Pods("app=report")).Should(ConsistOf(And(HaveField("Spec.NodeName", "worker"), HaveField("Status.Phase", corev1.PodPending))))
		suite.RequestReboot("worker")
		suite.Start()

		suite.ExpectRebooted(worker.VM)
		Expect(suite.Evictions("report", http.StatusCreated)()).To(HaveLen(1))
	})

	It("changes nothing for pods that it could never move and names them all, unless a selector leaves them out", func() {
		suite.Apply(job + "---" + bareAndEmptyDirPods)
		suite.Deploy("web", 1, "worker")
		Eventually(suite.ReadyPods("drain=skip")).Should(HaveLen(3))
		suite.RequestReboot("worker")
		controller := suite.Start()

		suite.ExpectWarning("worker", "DrainBlocked", "default/report-", "default/bare", "default/cache-", "controller.reboots.deleteEmptyDirData")
		Expect(controller.Stop()).To(Succeed())
		Expect(suite.Events("", "DrainStarted")()).To(BeEmpty())
		Expect(suite.Evictions("", 0)()).To(BeEmpty())

		suite.Start("--drain-skip-pods=drain=skip")
		suite.ExpectRebooted(worker.VM)
		Expect(suite.Evictions("", 0)()).To(ConsistOf(HaveField("Name", HavePrefix("web-"))))
	})

	It("waits for VolumeAttachments, whatever the Node's status says", func() {
		detach := suite.AttachVolume("data", "worker")
		suite.AttachVolume("elsewhere", "other")
		suite.RequestReboot("worker")
		suite.Start()

		Eventually(suite.Plan).Should(ContainSubstring("the volume data"))
		suite.ExpectThroughListings(3, suite.Restarts, BeZero())
		suite.UpdateNodeStatus("worker", func(node *corev1.Node) {
			node.Status.VolumesAttached = []corev1.AttachedVolume{{Name: "kubernetes.io/csi/disk^data"}}
		})
		detach()
		suite.ExpectRebooted(worker.VM)
	})

	Context("that cannot end", func() {
		It("for a pod that is stuck Terminating evicts a bystander once, and its Warning stands", func() {
			suite.Deploy("web", 1, "worker")
			suite.Deploy("stuck", 1, "worker")
			stuck := Must(suite.Pods("app=stuck")())[0].Name
			suite.Kubectl("patch", "pod", stuck, `--patch={"metadata":{"finalizers":["example.com/never"]}}`)
			suite.RequestReboot("worker")
			controller := suite.Start("--drain-stall-timeout=2s")

			suite.ExpectWarning("worker", "DrainBlocked", "default/"+stuck, "Terminating")
			Eventually(suite.ReadyPods("app=web")).Should(ConsistOf("worker"))
			suite.ExpectStanding(controller, "DrainBlocked", 20)
			Expect(suite.Evictions("web", http.StatusCreated)()).To(HaveLen(1))

			suite.Kubectl("patch", "pod", stuck, `--patch={"metadata":{"finalizers":null}}`)
			suite.ExpectRebooted(worker.VM)
			Eventually(Warnings(controller, "DrainBlocked")).Should(BeZero())
		})

		It("for two pods under minAvailable 1 on the only Node evicts one once, and its Warning outlasts the leader", func() {
			suite.Deploy("web", 2, "")
			suite.ProtectWeb("minAvailable: 1", 2)
			suite.RequestReboot("worker")
			controller := suite.Start("--drain-stall-timeout=1s")

			suite.ExpectWarning("worker", "DrainBlocked", "budget default/web", "controller.reboots.protectedNamespaces")
			Eventually(suite.ReadyPods("app=web")).Should(HaveLen(2))
			suite.ExpectStanding(controller, "DrainBlocked", 15)
			Expect(controller.Stop()).To(Succeed())
			controller = suite.Start("--drain-stall-timeout=1s")
			suite.ExpectStanding(controller, "DrainBlocked", 10)
			Expect(suite.Evictions("web", http.StatusCreated)()).To(HaveLen(1))

			By("adding a Node for the replacement")
			suite.Add("other")
			suite.ExpectRebooted(worker.VM)
		})

		DescribeTable("makes no storm of evictions", func(hasSecondBudget bool) {
			const pods = 20
			suite.DeployWeb(pods, 1, "worker")
			if hasSecondBudget {
				suite.Kubectl("create", "poddisruptionbudget", "second", "--selector=app=web", "--max-unavailable=100%")
				suite.Kubectl("patch", "pdb", "web", "--type=merge", `--patch={"spec":{"maxUnavailable":"100%"}}`)
			}
			suite.RequestReboot("worker")
			// Retries are paced by the interval, so the suite's short one would allow many.
			suite.Start("--interval=2s")

			Eventually(suite.Evictions("web", 0)).ShouldNot(BeEmpty())
			suite.AwaitListings(3)
			tries := Must(suite.Evictions("web", 0)())
			Expect(len(tries)).To(BeNumerically("<=", 2*pods+3*time.Since(tries[0].Time).Seconds()))
			Expect(suite.Restarts()).To(BeZero())
		}, Entry("for a budget that lets one of 20 pods go", false), Entry("for two open budgets, under which the API server refuses every eviction", true))
	})
})

var _ = It("A budget holds when its pods tolerate the cordon, and come back to the Node that is drained", func() {
	suite.Add("worker")
	suite.Apply(`
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 2
  selector: {matchLabels: {app: web}}
  template: {metadata: {labels: {app: web}}, spec: {tolerations: [{operator: Exists}], containers: [{name: web, image: web}]}}
`)
	suite.ProtectWeb("minAvailable: 1", 2)
	suite.RequestReboot("worker")
	suite.Start("--drain-stall-timeout=2s")

	suite.ExpectWarning("worker", "DrainBlocked", "budget default/web", "tolerate the cordon")
	evicted := len(Must(suite.Evictions("web", 0)()))
	suite.ExpectThroughListings(20, suite.Evictions("web", 0), HaveLen(evicted))
	Expect(suite.Restarts()).To(BeZero())
})
