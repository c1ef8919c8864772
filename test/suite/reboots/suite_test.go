// Package reboots_test runs the reboot queue with the chart's own rights, beside the
// real controller manager and scheduler.
package reboots_test

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/yc-node/yc-node/test/fakecloud"
	"github.com/yc-node/yc-node/test/harness"
	. "github.com/yc-node/yc-node/test/suite/support"
)

var (
	suite = NewSuite(harness.Options{}, func(s *Suite) {
		s.RunWorkloads()
		identity = s.GrantControllerRights("{controllers: [reboots], reboots: {protectedNamespaces: a=b}}")
	})
	identity harness.Identity
)

func TestReboots(t *testing.T) { Run(t, "Reboots") }

var _ = BeforeEach(func() {
	suite.Cloud.GrantRoles(fakecloud.DefaultAccount, fakecloud.DefaultFolder, fakecloud.Operator)
	DeferCleanup(suite.ExpectNoRefusals)
})

func launch(launch harness.Launch) *harness.Program {
	GinkgoHelper()
	launch.Kubeconfig = cmp.Or(launch.Kubeconfig, Must(suite.Cluster.Kubeconfig(identity)))
	launch.Args = append([]string{"--controllers=reboots", "--interval=200ms", "--reboot-settle=0s"}, launch.Args...)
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
	return suite.AddPodHost(fakecloud.Spec{Name: name}, changes...).VM
}

// addMachine is add, for a spec that needs the kubelet too.
func addMachine(name string, changes ...func(*harness.KubeletOptions)) Machine {
	GinkgoHelper()
	return suite.AddPodHost(fakecloud.Spec{Name: name}, changes...)
}

func request(nodes ...string) {
	GinkgoHelper()
	suite.RequestReboot(nodes...)
}

// deploy runs replicas of web under a disruption budget, and waits until they are Ready.
func deploy(replicas, maxUnavailable int, node string) {
	GinkgoHelper()
	suite.Deploy("web", replicas, node)
	protect(fmt.Sprint("maxUnavailable: ", maxUnavailable), replicas)
}

// protect gives web a disruption budget, and waits until that has counted its pods.
func protect(limit string, replicas int) {
	GinkgoHelper()
	suite.Apply(`
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: web}
spec: {` + limit + `, selector: {matchLabels: {app: web}}}
`)
	Eventually(suite.Kubectl).WithArguments("get", "pdb", "web", "-o=jsonpath={.status.currentHealthy}").Should(Equal(strconv.Itoa(replicas)))
}

// evictions probes the evictions of an app's pods that the API server has answered with a code. Zero matches all.
func evictions(app string, code int) func() ([]harness.Request, error) {
	return func() ([]harness.Request, error) {
		all, err := suite.Cluster.Requests(harness.RequestFilter{User: harness.ControllerName, Resource: "pods/eviction", Code: code})
		return slices.DeleteFunc(all, func(r harness.Request) bool { return !strings.HasPrefix(r.Name, app) }), err
	}
}

// expectStanding waits for a Warning, which must then not lapse: its alert would start waiting afresh.
func expectStanding(controller *harness.Program, reason string, listings int) {
	GinkgoHelper()
	Eventually(Warnings(controller, reason)).Should(Equal(1.0))
	suite.ExpectThroughListings(listings, Warnings(controller, reason), Equal(1.0))
}

func restarts() int { return suite.Cloud.Calls(fakecloud.RestartVM) }
