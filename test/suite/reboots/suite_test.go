// Package reboots_test runs the reboot queue with the chart's own rights, beside the
// real controller manager and scheduler.
package reboots_test

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/yc-node/yc-node/test/fakecloud"
	"github.com/yc-node/yc-node/test/harness"
	. "github.com/yc-node/yc-node/test/suite/support"
)

var (
	suite = NewSuite(harness.Options{}, func(s *Suite) {
		ctx := context.Background()
		Must(s.Cluster.StartControllerManager(ctx, []string{"deployment", "replicaset", "disruption", "serviceaccount", "garbagecollector"}))
		Must(s.Cluster.StartScheduler(ctx))
		identity = s.GrantControllerRights("{controllers: [reboots], reboots: {protectedNamespaces: a=b}}")
	})
	identity harness.Identity
)

func TestReboots(t *testing.T) { Run(t, "Reboots") }

var _ = BeforeEach(func() {
	suite.Cloud.GrantRoles(fakecloud.DefaultAccount, fakecloud.DefaultFolder, fakecloud.Operator)
	DeferCleanup(func() {
		suite.Kubectl("delete", "deployments,replicasets,pdb,pods", "--all", "--force", "--wait=false")
		suite.ExpectNoRefusals()
	})
})

func launch(launch harness.Launch) *harness.Program {
	GinkgoHelper()
	launch.Kubeconfig = cmp.Or(launch.Kubeconfig, Must(suite.Cluster.Kubeconfig(identity)))
	launch.Args = append([]string{"--controllers=reboots", "--interval=200ms"}, launch.Args...)
	return suite.LaunchController(launch)
}

func start(args ...string) *harness.Program {
	GinkgoHelper()
	return launch(harness.Launch{Args: args})
}

func plan(args ...string) string {
	GinkgoHelper()
	return Finished(launch(harness.Launch{Command: "plan", Args: args})).Stdout()
}

func add(name string, changes ...func(*harness.KubeletOptions)) *fakecloud.VM {
	GinkgoHelper()
	vm, _ := suite.AddMachine(fakecloud.Spec{Name: name}, append(changes, RunsPods)...)
	return vm
}

func request(nodes ...string) {
	GinkgoHelper()
	suite.Kubectl(slices.Concat([]string{"annotate", "node"}, nodes, []string{"yc-node/reboot=a new kernel"})...)
}

// deploy runs replicas under a disruption budget, and waits until they are Ready.
func deploy(replicas, maxUnavailable int, node string) {
	GinkgoHelper()
	selector := "{}"
	if node != "" {
		selector = "{kubernetes.io/hostname: " + node + "}"
	}
	Must(suite.Cluster.Kubectl(context.Background(), fmt.Sprintf(`
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: %d
  selector: {matchLabels: {app: web}}
  template: {metadata: {labels: {app: web}}, spec: {nodeSelector: %s, containers: [{name: web, image: web}]}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: web}
spec: {maxUnavailable: %d, selector: {matchLabels: {app: web}}}
`, replicas, selector, maxUnavailable), "apply", "--validate=false", "-f", "-"))
	Eventually(suite.Kubectl).WithArguments("get", "pdb", "web", "-o=jsonpath={.status.currentHealthy}").Should(Equal(strconv.Itoa(replicas)))
}

// beUntouched matches a Node with no cordon, label or annotation of a reboot.
func beUntouched() OmegaMatcher {
	return And(
		HaveField("Spec.Unschedulable", false),
		HaveField("Labels", Not(HaveKey(corev1.LabelNodeExcludeBalancers))),
		HaveField("Annotations", Not(HaveKey(ContainSubstring("reboot")))),
	)
}
