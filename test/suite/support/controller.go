package support

import (
	"context"
	"net/http"
	"path/filepath"
	"slices"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/yc-node/yc-node/test/fakecloud"
	"github.com/yc-node/yc-node/test/harness"
)

// LaunchController runs the controller, as an administrator unless the Launch has a Kubeconfig.
func (s *Suite) LaunchController(launch harness.Launch) *harness.Program {
	GinkgoHelper()
	return s.supervise(Must(s.Cluster.StartController(context.Background(), s.Cloud, launch)))
}

// GrantControllerRights applies the chart's own RBAC for some values of `controller`,
// and returns the identity that has them.
func (s *Suite) GrantControllerRights(values string) harness.Identity {
	GinkgoHelper()
	ctx := context.Background()
	helm := Must(s.Cluster.StartProcess(nil, Must(harness.Tool("helm")), "template", "yc-node", filepath.Join(Must(harness.Root()), "deploy/chart/yc-node"),
		"--namespace=kube-system", "--show-only=templates/controller-rbac.yaml", "--set=rbac.controllerUser=true",
		"--values="+s.WriteFile("values.yaml", "controller: "+values)))
	Expect(helm.Wait(ctx)).To(BeZero(), helm.Logs())
	Must(s.Cluster.Kubectl(ctx, helm.Stdout(), "apply", "--validate=false", "-f", "-"))
	identity := Must(s.Cluster.User(harness.ControllerName))
	// The authorizer learns of a binding a moment after it is stored.
	Eventually(func() (string, error) {
		return s.Cluster.Kubectl(ctx, "", "auth", "can-i", "create", "leases", "--namespace=kube-system", "--as="+harness.ControllerName)
	}).Should(HavePrefix("yes"))
	return identity
}

// AddMachine creates a VM, and a Ready Node whose kubelet goes down and comes up with it.
func (s *Suite) AddMachine(spec fakecloud.Spec, changes ...func(*harness.KubeletOptions)) (*fakecloud.VM, *harness.Kubelet) {
	GinkgoHelper()
	vm := s.Cloud.AddVM(spec)
	options := harness.CompleteOn(vm)
	options.BootID = "boot-0"
	for _, change := range changes {
		change(&options)
	}
	kubelet := s.StartKubelet(options)
	kubelet.FollowPower(vm)
	s.atEnd(func() { vm.OnPower(nil) })
	return vm, kubelet
}

// RunsPods is a change for AddMachine.
func RunsPods(options *harness.KubeletOptions) {
	options.RunsPods = true
	options.Silent = false
}

// OwnedByClusterAPI is a change for AddMachine.
func OwnedByClusterAPI(options *harness.KubeletOptions) {
	options.Annotations["cluster.x-k8s.io/machine"] = options.Name
}

// RequestReboot queues Nodes as an operator does.
func (s *Suite) RequestReboot(nodes ...string) {
	GinkgoHelper()
	s.Kubectl(slices.Concat([]string{"annotate", "node"}, nodes, []string{"yc-node/reboot=a new kernel"})...)
}

// ExpectRebooted waits until each VM's reboot is over, and checks that it was restarted once.
func (s *Suite) ExpectRebooted(vms ...*fakecloud.VM) {
	GinkgoHelper()
	for _, vm := range vms {
		Eventually(s.Events(vm.Name(), "RebootFinished")).Should(HaveLen(1), vm.Name())
		Eventually(s.Node(vm.Name())).Should(BeUntouched())
		Expect(vm.Boots()).To(Equal(1), vm.Name())
	}
}

// ExpectThroughListings checks a probe again and again, until the cloud has been listed so many
// more times. Time alone would prove nothing on a busy machine.
func (s *Suite) ExpectThroughListings(count int, probe any, matcher OmegaMatcher) {
	GinkgoHelper()
	until := s.Cloud.Calls(fakecloud.List) + count
	deadline := time.Now().Add(time.Minute)
	for s.Cloud.Calls(fakecloud.List) < until {
		Consistently(probe, "100ms", "50ms").Should(matcher)
		Expect(time.Now()).To(BeTemporally("<", deadline), "the cloud is not being listed")
	}
}

// ExpectNoRefusals fails if the controller has lacked a right.
func (s *Suite) ExpectNoRefusals() {
	GinkgoHelper()
	Expect(s.Requests(harness.RequestFilter{User: harness.ControllerName, Code: http.StatusForbidden})()).To(BeEmpty())
}

// AwaitListings waits until the cloud has been listed so many more times.
func (s *Suite) AwaitListings(count int) {
	GinkgoHelper()
	before := s.Cloud.Calls(fakecloud.List)
	Eventually(s.Cloud.Calls).WithArguments(fakecloud.List).Should(BeNumerically(">=", before+count))
}
