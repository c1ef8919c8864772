package reboots_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/cache"

	"github.com/yc-node/yc-node/test/fakecloud"
	"github.com/yc-node/yc-node/test/harness"
	. "github.com/yc-node/yc-node/test/suite/support"
)

var _ = Describe("A rolling reboot", func() {
	It("of 10 Nodes keeps a disruption budget, has one Node down at a time, and leaves nothing behind", func(ctx context.Context) {
		vms := map[string]*fakecloud.VM{}
		for i := range 10 {
			name := fmt.Sprint("worker-", i)
			vms[name] = suite.Add(name)
		}
		suite.DeployWeb(3, 1, "")
		suite.Cloud.SetOperationTime(300 * time.Millisecond)

		// Every change of a pod is seen, and every restart as it is asked for.
		var fewestReady, mostDown, podsOnRestarted atomic.Int64
		fewestReady.Store(3)
		factory := informers.NewSharedInformerFactoryWithOptions(suite.Cluster.Client, 0, informers.WithNamespace(metav1.NamespaceDefault))
		ready := map[string]bool{}
		see := func(object any, exists bool) {
			pod := object.(*corev1.Pod)
			wasReady := ready[pod.Name]
			delete(ready, pod.Name)
			if exists && harness.PodIsReady(pod) {
				ready[pod.Name] = true
			} else if wasReady {
				fewestReady.Store(min(fewestReady.Load(), int64(len(ready))))
			}
		}
		Must(factory.Core().V1().Pods().Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{
			AddFunc: func(pod any) { see(pod, true) }, UpdateFunc: func(_, pod any) { see(pod, true) }, DeleteFunc: func(pod any) { see(pod, false) },
		}))
		factory.Start(ctx.Done())
		factory.WaitForCacheSync(ctx.Done())
		suite.Cloud.SetHooks(fakecloud.Hooks{After: func(ctx context.Context, call fakecloud.Call) error {
			if call.Method != fakecloud.RestartVM {
				return nil
			}
			nodes, err := suite.Cluster.Client.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
			if err != nil {
				return err
			}
			var down int64
			for _, node := range nodes.Items {
				if node.Spec.Unschedulable || vms[node.Name].Spec().Status != fakecloud.Running {
					down++
					pods, _ := suite.Cluster.Client.CoreV1().Pods("").List(ctx, metav1.ListOptions{FieldSelector: "spec.nodeName=" + node.Name})
					podsOnRestarted.Add(int64(len(pods.Items)))
				}
			}
			mostDown.Store(max(mostDown.Load(), down))
			return nil
		}})
		suite.Start()

		suite.Kubectl("annotate", "nodes", "--all", "yc-node/reboot=a new kernel")
		Eventually(suite.Events("", "RebootFinished"), 5*time.Minute).Should(HaveLen(10))
		for name, vm := range vms {
			Expect(vm.Boots()).To(Equal(1), name)
			Expect(suite.Node(name)()).To(BeUntouched())
		}
		Expect(fewestReady.Load()).To(BeEquivalentTo(2))
		Expect(mostDown.Load()).To(BeEquivalentTo(1))
		Expect(podsOnRestarted.Load()).To(BeZero())
		for _, step := range []string{"RebootQueued", "DrainStarted", "VMRestarted"} {
			Expect(suite.Events("", step)()).To(HaveLen(10), step)
		}
	})

	It("takes the control plane last, keeps a person's cordon, and waits for boot taints", func() {
		control := suite.Add("a-control", func(o *harness.KubeletOptions) { o.Labels["node-role.kubernetes.io/control-plane"] = "" })
		worker := suite.Add("worker", func(o *harness.KubeletOptions) { o.Annotations["yc-node/managed"] = `{"version":1,"bootID":"boot-0"}` })
		suite.Kubectl("cordon", "worker")
		suite.RequestReboot("a-control", "worker")
		Expect(suite.Plan("--max-reboots=2")).To(MatchRegexp(`node/worker +reboot .*\n.*node/a-control +wait .*the workers`))
		suite.Start("--max-reboots=2")

		Eventually(worker.Boots).Should(Equal(1))
		Eventually(suite.Plan).Should(MatchRegexp(`node/worker +booting .*the agent to place`))
		Expect(control.Boots()).To(BeZero())
		suite.Kubectl("annotate", "--overwrite", "node", "worker", `yc-node/managed={"version":1,"bootID":"boot-1"}`)

		Eventually(suite.Events("", "RebootFinished")).Should(HaveLen(2))
		Expect(suite.Node("worker")()).To(And(HaveField("Spec.Unschedulable", true), HaveField("Annotations", Not(HaveKey("yc-node/reboot")))))
	})

	It("follows the agent's RebootRequired, once for each boot", func() {
		vm := suite.Add("worker")
		file := filepath.Join(Must(suite.Cluster.TempDir()), "reboot-required")
		agent := suite.StartAgent(vm, "--reboot-required-file="+file, "--boot-id-file="+suite.WriteFile("boot_id", "boot-0"))
		Eventually(agent.Ready).Should(Succeed())
		suite.Start()
		Expect(os.WriteFile(file, nil, 0o600)).To(Succeed())

		Eventually(suite.Events("worker", "RebootFinished")).Should(HaveLen(1))
		suite.AwaitListings(5)
		Expect(suite.Node("worker")()).To(HaveCondition("yc-node/RebootRequired", corev1.ConditionTrue))
		Expect(vm.Boots()).To(Equal(1))
		Expect(os.Remove(file)).To(Succeed())
		Eventually(suite.Node("worker")).Should(HaveCondition("yc-node/RebootRequired", corev1.ConditionFalse))
	})

	It("starts nothing outside the window, in a pause or in a dry run", func(ctx context.Context) {
		suite.Add("worker")
		suite.RequestReboot("worker")
		notToday := "--reboot-days=" + time.Now().UTC().AddDate(0, 0, 3).Weekday().String()
		Expect(suite.Plan(notToday)).To(ContainSubstring("the window"))
		suite.Start(notToday, "--leader-elect=false")
		Eventually(suite.Start("--dry-run").Logs).Should(MatchRegexp("Dry run, nothing written: Will .*[dD]rain"))
		Expect(suite.Cluster.SetPaused(ctx, true)).To(Succeed())
		suite.Start()
		suite.AwaitListings(20)
		Expect(suite.Plan()).To(ContainSubstring("yc-node/pause"))
		Expect(suite.Requests(harness.RequestFilter{User: harness.ControllerName, Resource: "nodes", WritesOnly: true})()).To(BeEmpty())
	})

	It("repairs a silent worker once, with no drain, and never a group's VM", func() {
		silent := func(o *harness.KubeletOptions) { o.NotReady = true }
		hung, _ := suite.AddMachine(fakecloud.Spec{Name: "hung"}, silent)
		hopeless, _ := suite.AddMachine(fakecloud.Spec{Name: "hopeless"}, silent)
		inGroup, _ := suite.AddMachine(fakecloud.Spec{Name: "in-group"}, silent)
		alive, kubelet := suite.AddMachine(fakecloud.Spec{Name: "alive"}, silent, func(o *harness.KubeletOptions) { o.ClockSkew = time.Hour })
		kubelet.Resume()
		hopeless.OnPower(nil)
		suite.Cloud.AddGroup("workers", inGroup)
		Expect(suite.Plan("--repair-after=1ms")).To(ContainSubstring("the network is the likelier cause"))
		suite.Start("--repair-after=1s", "--boot-timeout=2s", "--max-unready-for-repair=4")

		suite.ExpectWarning("hopeless", "RepairFailed")
		Eventually(suite.Events("hung", "RebootFinished")).Should(HaveLen(1))
		suite.AwaitListings(10)
		Expect([]int{hung.Boots(), hopeless.Boots(), inGroup.Boots(), alive.Boots()}).To(Equal([]int{1, 1, 0, 0}))
		Expect(suite.Events("", "DrainStarted")()).To(BeEmpty())
	})
})
