package deploy_test

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/yc-node/yc-node/test/fakecloud"
	"github.com/yc-node/yc-node/test/harness"
	. "github.com/yc-node/yc-node/test/suite/support"
)

const quickPruner = `extraArgs: [--interval=250ms, --grace-period=2s, --min-node-age=0]`

var _ = Describe("An installed release", func() {
	It("initializes one Node and prunes another, using every right that it has and no other", func() {
		install("pruner: {" + quickPruner + "}")
		Expect(suite.Cluster.ForgetRequests()).To(Succeed())
		vm := suite.Cloud.AddVM(fakecloud.Spec{Name: "new", ServiceAccount: fakecloud.DefaultAccount})
		agentPod, prunerPod := agentPodOn("new"), prunerPodOn("new")
		agent := agentPod.startAgent(vm)
		suite.StartKubelet(harness.KubeletOptions{Name: "new"})
		Eventually(suite.Node("new")).Should(BeInitialized())
		Eventually(suite.Events("new", "NodeInitialized")).Should(HaveLen(1))

		oldVM, oldKubelet := suite.AddWorker("old")
		pruner := prunerPod.startPruner(vm)
		Eventually(suite.Node("old")).Should(HaveLabel(corev1.LabelInstanceTypeStable, fakecloud.DefaultPlatform))
		// A change just before the deletion makes the pruner read the Node again.
		touch := sync.OnceValue(func() error {
			_, err := setLabel("touched").send(suite.Cluster.Client, "old")
			return err
		})
		suite.Cloud.SetHooks(fakecloud.Hooks{Before: func(_ context.Context, call fakecloud.Call) error {
			if call.Method == fakecloud.Get {
				return touch()
			}
			return nil
		}})
		oldKubelet.Stop()
		oldVM.Delete()
		Eventually(suite.NodeNames()).Should(ConsistOf("new"))
		Eventually(suite.Events("old", "NodeDeleted")).Should(HaveLen(1))

		agentDoctor, prunerDoctor := agentPod.launch("doctor"), prunerPod.launch("doctor")
		prunerDoctor.Host = vm
		Expect(output(Finished(suite.LaunchAgent(vm, agentDoctor)).Process)).To(ContainSubstring("the running agent reports none"))
		output(Finished(suite.LaunchPruner(prunerDoctor)).Process)
		expectProbesToPass(agentPod, agent)
		expectProbesToPass(prunerPod, pruner)
		Expect(suite.Requests(harness.RequestFilter{Code: http.StatusForbidden})()).To(BeEmpty())
		objects := render("")
		for _, program := range []string{harness.AgentName, harness.PrunerName} {
			Eventually(usedRights).WithArguments(program).Should(ContainElements(grantedRights(objects, program)), program)
		}
	})

	It("lets only the pruner delete a Node", func(ctx context.Context) {
		install("")
		suite.AddWorker("worker")
		remove := func(identity harness.Identity) error {
			return clientOf(identity).CoreV1().Nodes().Delete(ctx, "worker", metav1.DeleteOptions{})
		}
		for _, identity := range []harness.Identity{agentPodOn("worker").token(), certificateOf("worker"), Must(suite.Cluster.User(harness.PrunerName))} {
			Expect(remove(identity)).To(MatchError(ContainSubstring(`cannot delete resource "nodes"`)))
		}
		Expect(remove(prunerPodOn("worker").token())).To(Succeed())
	})

	It("puts an agent on a Node whatever its taints, but not on one that is excluded", func() {
		install("")
		suite.Kubectl("-n", namespace, "delete", "pods", "--all", "--force")
		suite.StartKubelet(harness.KubeletOptions{Name: "metal", Untainted: true, Labels: map[string]string{"yc-node/exclude": "true"}})
		suite.StartKubelet(harness.KubeletOptions{Name: "vm", Taints: []corev1.Taint{{Key: "dedicated", Effect: corev1.TaintEffectNoExecute}}})
		suite.StartControllerManager([]string{"daemonset"})

		Eventually(suite.Kubectl).WithArguments("-n", namespace, "get", "daemonset", harness.AgentName, "-o=jsonpath={.status.desiredNumberScheduled}").Should(Equal("1"))
		Eventually(suite.Kubectl).WithArguments("-n", namespace, "get", "pods", "-o=jsonpath={..matchFields[*].values[*]}").Should(Equal("vm"))
	})

	It("leaves nothing behind when it is uninstalled", func() {
		install("")
		ours := func() []string {
			return strings.Fields(suite.Kubectl("get", "--all-namespaces", "--selector=app.kubernetes.io/name=yc-node", "-o=jsonpath={.items[*].metadata.uid}",
				"validatingadmissionpolicies,validatingadmissionpolicybindings,clusterroles,clusterrolebindings,roles,rolebindings,serviceaccounts,configmaps,daemonsets,deployments,pdb"))
		}
		Expect(ours()).To(HaveLen(len(render(""))))
		uninstall()
		Eventually(ours).Should(BeEmpty())
	})
})

// expectProbesToPass asks for what the pod's probes name, as a kubelet would.
func expectProbesToPass(p pod, program *harness.Program) {
	GinkgoHelper()
	container := p.Spec.Containers[0]
	for _, probe := range []*corev1.Probe{container.StartupProbe, container.LivenessProbe, container.ReadinessProbe} {
		Expect(probe.HTTPGet.Port.String()).To(Equal(container.Ports[0].Name))
		Expect(fmt.Sprint(probe.HTTPGet.Host, ":", container.Ports[0].ContainerPort)).To(Equal(program.Address))
		Expect(program.Get(probe.HTTPGet.Path)).Error().NotTo(HaveOccurred())
	}
}

// right is a verb on a resource. The namespace is empty for a ClusterRole's.
type right struct{ Namespace, Resource, Verb string }

func grantedRights(objects manifest, program string) []right {
	GinkgoHelper()
	var rights []right
	for _, o := range objects {
		if !strings.HasSuffix(o.Kind, "Role") || !strings.HasPrefix(o.Name, program) {
			continue
		}
		for _, rule := range find[rbacv1.Role](objects, o.Kind, o.Name).Rules {
			Expect(rule.APIGroups).NotTo(ContainElement("*"))
			Expect(rule.Resources).To(HaveLen(1))
			for _, verb := range rule.Verbs {
				rights = append(rights, right{o.Namespace, rule.Resources[0], verb})
			}
		}
	}
	Expect(rights).NotTo(BeEmpty())
	return rights
}

func usedRights(program string) ([]right, error) {
	requests, err := suite.Cluster.Requests(harness.RequestFilter{User: "system:serviceaccount:" + namespace + ":" + program})
	var rights []right
	for _, request := range requests {
		if request.Resource == "namespaces" {
			request.Namespace = "" // The audit log files a Namespace under itself.
		}
		if used := (right{request.Namespace, request.Resource, request.Verb}); !slices.Contains(rights, used) {
			rights = append(rights, used)
		}
	}
	return rights, err
}
