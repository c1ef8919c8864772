package controller_test

import (
	"context"
	"fmt"
	"sync"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	corev1 "k8s.io/api/core/v1"

	"github.com/yc-node/yc-node/test/fakecloud"
	"github.com/yc-node/yc-node/test/harness"
	. "github.com/yc-node/yc-node/test/suite/support"
)

var _ = Describe("preempted", func() {
	add := func(name string, changes ...func(*harness.KubeletOptions)) *fakecloud.VM {
		vm, _ := suite.AddMachine(fakecloud.Spec{Name: name, Preemptible: true}, changes...)
		return vm
	}
	grant := func() { suite.Cloud.GrantRoles(fakecloud.DefaultAccount, fakecloud.DefaultFolder, fakecloud.Operator) }

	DescribeTable("starts a preempted VM, and no other", func(faults fakecloud.Faults) {
		grant()
		suite.Cloud.SetFaults(faults)
		preempted, byPerson, byGuest, noEvidence, inGroup := add("preempted"), add("by-person"), add("by-guest"), add("no-evidence"), add("in-group")
		protected := add("protected", func(o *harness.KubeletOptions) { o.Annotations["yc-node/protect"] = "" })
		untied := add("vm", func(o *harness.KubeletOptions) { o.Name = "untied" })
		suite.Cloud.AddGroup("workers", inGroup)
		for _, vm := range []*fakecloud.VM{preempted, byPerson, inGroup, protected, untied} {
			vm.Preempt()
		}
		byPerson.Stop()
		byGuest.ShutDownGuest()
		noEvidence.SetStatus(fakecloud.Stopped)
		Expect(Finished(launch("preempted", "plan")).Stdout()).To(And(MatchRegexp(`node/preempted +start`), MatchRegexp(`node/by-person +leave-stopped .*a person`)))
		launch("preempted", "")

		Eventually(suite.Events("preempted", "VMStarted")).Should(HaveLen(1))
		Expect(suite.Node("preempted")()).To(And(HaveCondition(corev1.NodeReady, corev1.ConditionTrue), HaveField("Status.NodeInfo.BootID", "boot-1")))
		Eventually(suite.Events("", "VMLeftStopped")).Should(HaveLen(4))
		suite.ExpectWarning("untied", "NodeNotTied")
		suite.AwaitListings(5)
		Expect(suite.Cloud.Calls(fakecloud.StartVM)).To(Equal(1))

		preempted.Preempt()
		Eventually(preempted.Boots).Should(Equal(2))
		suite.ExpectNoRefusals()
	}, Entry("by its operations' types", fakecloud.Faults{}), Entry("by their descriptions, page by page", fakecloud.Faults{NoOperationMetadata: true, PageSize: 2}))

	It("names a missing role, heeds a pause, and survives a lost reply", func(ctx context.Context) {
		vm := add("worker")
		vm.Preempt()
		launch("preempted", "")
		suite.ExpectWarning("worker", "StartFailed", "compute.operator")

		Expect(suite.Cluster.SetPaused(ctx, true)).To(Succeed())
		suite.AwaitListings(2)
		grant()
		suite.AwaitListings(10)
		Expect(vm.Boots()).To(BeZero())

		suite.Cloud.SetHooks(fakecloud.Hooks{After: func(_ context.Context, call fakecloud.Call) error {
			if call.Method == fakecloud.StartVM {
				return status.Error(codes.Unavailable, "lost")
			}
			return nil
		}})
		Expect(suite.Cluster.SetPaused(ctx, false)).To(Succeed())
		Eventually(vm.Boots).Should(Equal(1))
	})

	It("waits for the pods and volumes of an out-of-service Node to leave, but not for those that stay", func() {
		grant()
		vm := add("worker")
		vm.Preempt()
		suite.Kubectl("taint", "node", "worker", "node.kubernetes.io/out-of-service=yc-node:NoExecute")
		detach := suite.AttachVolume("data", "worker")
		suite.AttachVolume("logs", "worker")
		suite.Apply(podsWithVolumes)
		DeferCleanup(func() { suite.Kubectl("delete", "pods", "--all", "--force") })
		plan := func() string { return Finished(launch("preempted", "plan")).Stdout() }
		launch("preempted", "")

		Expect(plan()).To(ContainSubstring("the pod default/database"))
		suite.Kubectl("delete", "pod", "database", "--force")
		Expect(plan()).To(ContainSubstring("the volume data"))
		suite.AwaitListings(3)
		Expect(vm.Boots()).To(BeZero())
		detach()
		Eventually(vm.Boots).Should(Equal(1))
		suite.ExpectNoRefusals()
	})

	It("says what a start has waited for, once that has taken long", func() {
		grant()
		vm := add("worker")
		vm.Preempt()
		suite.Kubectl("taint", "node", "worker", "node.kubernetes.io/out-of-service=yc-node:NoExecute")
		detach := suite.AttachVolume("data", "worker")
		controller := launch("preempted", "", "--interval=100ms")

		suite.ExpectWarning("worker", "StartHeld", "the volume data")
		detach()
		Eventually(vm.Boots).Should(Equal(1))
		Eventually(Warnings(controller, "StartHeld")).Should(BeZero())
	})

	DescribeTable("does not report a person's start as its own", func(justBefore fakecloud.Method) {
		grant()
		vm := add("worker")
		vm.Preempt()
		suite.Cloud.SetFaults(fakecloud.Faults{StallOperations: true})
		startByHand := sync.OnceValue(func() error { return suite.Cloud.BeginStart(vm) })
		suite.Cloud.SetHooks(fakecloud.Hooks{Before: func(_ context.Context, call fakecloud.Call) error {
			if call.Method == justBefore {
				return startByHand()
			}
			return nil
		}})
		controller := launch("preempted", "")
		Eventually(vm.Spec).Should(HaveField("Status", fakecloud.Provisioning))
		suite.AwaitListings(2)
		suite.Cloud.SetFaults(fakecloud.Faults{})

		Eventually(vm.Boots).Should(Equal(1))
		suite.ExpectThroughListings(8, func() []harness.LogRecord { return controller.LogRecords("VMStarted") }, BeEmpty())
		Expect(suite.Events("", "VMStarted")()).To(BeEmpty())
	}, Entry("when it finds that under way", fakecloud.ListOperations), Entry("when that gets its own call refused", fakecloud.StartVM))

	It("leaves a VM of Cluster API's stopped unless a flag says otherwise, and goes on while only reboots are paused", func(ctx context.Context) {
		grant()
		owned, plain := add("owned", OwnedByClusterAPI), add("plain")
		owned.Preempt()
		plain.Preempt()
		Expect(suite.Cluster.SetRebootsPaused(ctx, true)).To(Succeed())
		controller := launch("preempted", "")

		Eventually(plain.Boots).Should(Equal(1))
		Expect(Finished(launch("preempted", "plan", "owned")).Stdout()).To(ContainSubstring("Cluster API"))
		suite.AwaitListings(3)
		Expect(owned.Boots()).To(BeZero())
		Expect(controller.Stop()).To(Succeed())
		launch("preempted", "", "--manage-cluster-api-nodes")
		Eventually(owned.Boots).Should(Equal(1))
	})

	It("brings back 200 VMs with little capacity, 5 at a time, with bounded reads", func() {
		grant()
		vms := make([]*fakecloud.VM, 200)
		for i := range vms {
			vms[i] = add(fmt.Sprint("worker-", i), func(o *harness.KubeletOptions) { o.NoLease = true })
			vms[i].Preempt()
		}
		suite.Cloud.SetCapacity(20)
		suite.Cloud.SetFaults(fakecloud.Faults{NoCapacityInCall: true})
		controller := launch("preempted", "", "--interval=2s")
		Eventually(Metric(controller, "yc_node_controller_warnings", "reason=NoCapacity")).Should(Equal(180.0))
		Expect(len(Must(suite.Events("", "NoCapacity")()))).To(BeNumerically("<=", 42))

		suite.Cloud.SetCapacity(-1)
		for _, vm := range vms {
			Eventually(vm.Boots, 2*time.Minute).Should(Equal(1))
		}
		Expect(suite.Cloud.MostActiveOperations()).To(BeNumerically("<=", 5))
		starts := suite.Cloud.Calls(fakecloud.StartVM)
		Expect(suite.Cloud.Calls(fakecloud.ListOperations)).To(And(BeNumerically(">=", starts), BeNumerically("<=", starts+starts/20)),
			"one look at its operations before each start, and a few for starts that were then held back")
		Expect(suite.Cloud.Calls(fakecloud.ListGroups)).To(BeNumerically("<=", suite.Cloud.Calls(fakecloud.List)))
	})
})

const podsWithVolumes = `
apiVersion: v1
kind: ServiceAccount
metadata: {name: default}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: logs}
spec: {volumeName: logs, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
---
apiVersion: v1
kind: Pod
metadata: {name: database}
spec: {nodeName: worker, containers: [{name: a, image: a}]}
---
apiVersion: v1
kind: Pod
metadata: {name: logger}
spec:
  nodeName: worker
  containers: [{name: a, image: a}]
  tolerations: [{operator: Exists}]
  volumes: [{name: logs, persistentVolumeClaim: {claimName: logs}}]
`
