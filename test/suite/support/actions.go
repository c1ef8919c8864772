package support

import (
	"context"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/yc-node/yc-node/test/fakecloud"
	"github.com/yc-node/yc-node/test/harness"
)

// AddVM creates a running VM with one NIC. Suite.Cloud.AddVM takes a whole Spec.
func (s *Suite) AddVM(name string) *fakecloud.VM {
	return s.Cloud.AddVM(fakecloud.Spec{Name: name})
}

// AddWorker creates a VM, and a live kubelet whose Node is already initialized.
func (s *Suite) AddWorker(name string) (*fakecloud.VM, *harness.Kubelet) {
	GinkgoHelper()
	vm := s.AddVM(name)
	return vm, s.StartKubelet(harness.InitializedOn(vm))
}

// StartKubelet registers or adopts a Node, and renews its Lease until the spec ends.
func (s *Suite) StartKubelet(options harness.KubeletOptions) *harness.Kubelet {
	GinkgoHelper()
	kubelet := Must(s.Cluster.StartKubelet(context.Background(), options))
	s.atEnd(kubelet.Stop)
	return kubelet
}

// StartAgent runs the agent's daemon on a VM, for the Node of the VM's name.
func (s *Suite) StartAgent(vm *fakecloud.VM, args ...string) *harness.Program {
	GinkgoHelper()
	return s.LaunchAgent(vm, harness.Launch{Args: args})
}

// LaunchAgent is StartAgent with every choice open.
func (s *Suite) LaunchAgent(vm *fakecloud.VM, launch harness.Launch) *harness.Program {
	GinkgoHelper()
	return s.supervise(Must(s.Cluster.StartAgent(context.Background(), vm, launch)))
}

// StartPruner runs the pruner's daemon. It shortens no setting.
func (s *Suite) StartPruner(args ...string) *harness.Program {
	GinkgoHelper()
	return s.LaunchPruner(harness.Launch{Args: args})
}

// LaunchPruner is StartPruner with every choice open.
func (s *Suite) LaunchPruner(launch harness.Launch) *harness.Program {
	GinkgoHelper()
	return s.supervise(Must(s.Cluster.StartPruner(context.Background(), s.Cloud, launch)))
}

func (s *Suite) supervise(program *harness.Program) *harness.Program {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.programs = append(s.programs, program)
	return program
}

// Finished waits for a program to exit, and returns it.
func Finished(program *harness.Program) *harness.Program {
	GinkgoHelper()
	Eventually(program.Done()).Should(BeClosed(), "%s has not exited", program)
	return program
}

// StartProxy puts a proxy before the API server. Give its Kubeconfig to a Launch.
func (s *Suite) StartProxy(identity harness.Identity) *harness.Proxy {
	GinkgoHelper()
	proxy := Must(s.Cluster.StartProxy(identity))
	s.atEnd(proxy.Close)
	return proxy
}

// StartControllerManager runs the named real controllers until the spec ends.
func (s *Suite) StartControllerManager(controllers []string, args ...string) *harness.Process {
	GinkgoHelper()
	process := Must(s.Cluster.StartControllerManager(context.Background(), controllers, args...))
	s.atEnd(process.Kill)
	return process
}

// StartScheduler runs the real scheduler until the spec ends.
func (s *Suite) StartScheduler() {
	GinkgoHelper()
	s.atEnd(Must(s.Cluster.StartScheduler(context.Background())).Kill)
}

// Kubectl runs kubectl as the admin, and returns its stdout.
func (s *Suite) Kubectl(args ...string) string {
	GinkgoHelper()
	return Must(s.Cluster.Kubectl(context.Background(), "", args...))
}

// WriteFile writes a file, alone in a new folder, and returns its path.
func (s *Suite) WriteFile(name, content string) string {
	GinkgoHelper()
	return Must(s.Cluster.WriteFile(name, []byte(content)))
}

// UpdateNode changes a Node's metadata or spec as the admin.
func (s *Suite) UpdateNode(name string, change func(*corev1.Node)) {
	GinkgoHelper()
	Expect(s.Cluster.UpdateNode(context.Background(), name, change)).To(Succeed())
}

// UpdateNodeStatus changes a Node's status as the admin.
func (s *Suite) UpdateNodeStatus(name string, change func(*corev1.Node)) {
	GinkgoHelper()
	Expect(s.Cluster.UpdateNodeStatus(context.Background(), name, change)).To(Succeed())
}

// DeleteNode deletes a Node as the admin.
func (s *Suite) DeleteNode(name string) {
	GinkgoHelper()
	Expect(s.Cluster.Client.CoreV1().Nodes().Delete(context.Background(), name, metav1.DeleteOptions{})).To(Succeed())
}
