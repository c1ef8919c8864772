// Package queue gives the reboot queue's suites their cast: the controller with the chart's
// own rights and short waits, and workloads that the real controllers and scheduler run.
package queue

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/yc-node/yc-node/test/fakecloud"
	"github.com/yc-node/yc-node/test/harness"
	"github.com/yc-node/yc-node/test/suite/support"
)

// Suite is a support.Suite for specs about reboots.
type Suite struct {
	*support.Suite
	// Identity has the rights that the chart gives the controller.
	Identity harness.Identity
}

// NewSuite declares the suite. Each spec fails if the controller has lacked a right.
func NewSuite() *Suite {
	s := &Suite{}
	s.Suite = support.NewSuite(harness.Options{}, func(*support.Suite) {
		s.RunWorkloads()
		s.Identity = s.GrantControllerRights("{controllers: [reboots], reboots: {protectedNamespaces: a=b}}")
	})
	BeforeEach(func() {
		s.Cloud.GrantRoles(fakecloud.DefaultAccount, fakecloud.DefaultFolder, fakecloud.Operator)
		DeferCleanup(s.ExpectNoRefusals)
	})
	return s
}

// Launch is Start with every choice open.
func (s *Suite) Launch(launch harness.Launch) *harness.Program {
	GinkgoHelper()
	launch.Kubeconfig = cmp.Or(launch.Kubeconfig, support.Must(s.Cluster.Kubeconfig(s.Identity)))
	launch.Args = append([]string{"--controllers=reboots", "--interval=200ms", "--reboot-settle=0s"}, launch.Args...)
	return s.LaunchController(launch)
}

// Start runs the controller with short waits, which a flag overrides.
func (s *Suite) Start(args ...string) *harness.Program {
	GinkgoHelper()
	return s.Launch(harness.Launch{Args: args})
}

// Plan returns what plan prints.
func (s *Suite) Plan(args ...string) string {
	GinkgoHelper()
	return support.Finished(s.Launch(harness.Launch{Command: "plan", Args: args})).Stdout()
}

// Add creates a VM, and a Ready Node that runs pods.
func (s *Suite) Add(name string, changes ...func(*harness.KubeletOptions)) *fakecloud.VM {
	GinkgoHelper()
	return s.AddWithKubelet(name, changes...).VM
}

// AddWithKubelet is Add, for a spec that needs the kubelet too.
func (s *Suite) AddWithKubelet(name string, changes ...func(*harness.KubeletOptions)) support.Machine {
	GinkgoHelper()
	return s.AddPodHost(fakecloud.Spec{Name: name}, changes...)
}

// DeployWeb runs replicas of web under a disruption budget, and waits until they are Ready.
func (s *Suite) DeployWeb(replicas, maxUnavailable int, node string) {
	GinkgoHelper()
	s.Deploy("web", replicas, node)
	s.ProtectWeb(fmt.Sprint("maxUnavailable: ", maxUnavailable), replicas)
}

// ProtectWeb gives web a disruption budget, and waits until that has counted its pods.
func (s *Suite) ProtectWeb(limit string, replicas int) {
	GinkgoHelper()
	s.Apply(`
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: web}
spec: {` + limit + `, selector: {matchLabels: {app: web}}}
`)
	Eventually(s.Kubectl).WithArguments("get", "pdb", "web", "-o=jsonpath={.status.currentHealthy}").Should(Equal(strconv.Itoa(replicas)))
}

// Evictions probes the evictions of an app's pods that the API server has answered with a code. Zero matches all.
func (s *Suite) Evictions(app string, code int) func() ([]harness.Request, error) {
	return func() ([]harness.Request, error) {
		all, err := s.Cluster.Requests(harness.RequestFilter{User: harness.ControllerName, Resource: "pods/eviction", Code: code})
		return slices.DeleteFunc(all, func(r harness.Request) bool { return !strings.HasPrefix(r.Name, app) }), err
	}
}

// Restarts counts the calls that have asked the cloud for one.
func (s *Suite) Restarts() int { return s.Cloud.Calls(fakecloud.RestartVM) }

// ExpectStanding waits for a Warning, which must then not lapse: its alert would start waiting afresh.
func (s *Suite) ExpectStanding(controller *harness.Program, reason string, listings int) {
	GinkgoHelper()
	Eventually(support.Warnings(controller, reason)).Should(Equal(1.0))
	s.ExpectThroughListings(listings, support.Warnings(controller, reason), Equal(1.0))
}
