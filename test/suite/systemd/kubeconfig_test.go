package systemd_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gexec"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/yc-node/yc-node/test/harness"
	"github.com/yc-node/yc-node/test/suite/support"
)

func kubectlAs(kubeconfig string, args ...string) error {
	_, err := suite.Cluster.Kubectl(context.Background(), "", append(args, "--kubeconfig="+kubeconfig)...)
	return err
}

func loadKubeconfig(path string) *rest.Config {
	GinkgoHelper()
	return support.Must(clientcmd.RESTConfigFromKubeConfig([]byte(readFile(path))))
}

func certificateIn(kubeconfig string) *x509.Certificate {
	GinkgoHelper()
	config := loadKubeconfig(kubeconfig)
	return support.Must(tls.X509KeyPair(config.CertData, config.KeyData)).Leaf
}

func signingRequests() string {
	GinkgoHelper()
	return suite.Kubectl("get", "certificatesigningrequests", "--output=name")
}

var _ = Describe("yc-node-kubeconfig", Ordered, ContinueOnFailure, func() {
	var m machine
	var dir, file string
	BeforeAll(func() { m = newMachine() })
	BeforeEach(func() {
		dir = filepath.Join(GinkgoT().TempDir(), "a folder")
		Expect(os.Mkdir(dir, 0o755)).To(Succeed())
		file = filepath.Join(dir, "kubeconfig")
	})
	AfterEach(func() {
		Expect(signingRequests()).To(BeEmpty())
		Expect(filepath.Glob(filepath.Join(dir, ".*"))).To(BeEmpty(), "a private key was left behind")
	})

	DescribeTable("refuses bad arguments, and names the fault",
		func(fault string, args ...string) {
			Expect(complaint(m.kubeconfigCommand(append([]string{"--output", file}, args...)...))).To(ContainSubstring(fault))
			Expect(file).NotTo(BeAnExistingFile())
		},
		Entry("no role", `"agent NODE", "pruner" or "controller"`),
		Entry("no node", `"agent NODE", "pruner" or "controller"`, "agent"),
		Entry("two nodes", `"agent NODE", "pruner" or "controller"`, "agent", "a", "b"),
		Entry("an empty name", "not a Node's name", "agent", ""),
		Entry("upper case", "lower-case", "agent", "Worker-1"),
		Entry("a name that would change the subject", "not a Node's name", "agent", "worker-1/O=others"),
		Entry("a name of two lines", "not a Node's name", "agent", "worker-1\nworker-2"),
		Entry("a name that is too long", "253", "agent", strings.Repeat("a", 254)),
		Entry("a lifetime with no unit", "--lifetime 90 is not", "pruner", "--lifetime=90"),
		Entry("a lifetime that is too short", "10m", "pruner", "--lifetime=9m"),
		Entry("a lifetime that is too long", "24855d", "pruner", "--lifetime=24856d"),
		Entry("a server without TLS", "--server", "pruner", "--server=http://127.0.0.1:1"),
		Entry("an option with no value", "--timeout needs a value", "pruner", "--timeout"),
		Entry("an unknown option", "unknown option --days", "pruner", "--days=3"),
		Entry("a group that does not exist", "no-such-group", "pruner", "--group=no-such-group"),
		Entry("a folder that does not exist", "cannot write in missing", "pruner", "--output=missing/kubeconfig"),
		Entry("a folder as the output", "not a regular file", "pruner", "--output=etc"),
		Entry("a context that does not exist", "kubectl has no cluster", "pruner", "--context=missing"),
	)

	It("does not overwrite an administrator's own kubeconfig", func() {
		admin := readFile(suite.Cluster.AdminKubeconfig)
		writeFile(file, admin)
		Expect(complaint(m.kubeconfigCommand("pruner", "--output", file))).To(ContainSubstring("was not made by this command"))
		Expect(readFile(file)).To(Equal(admin))
	})

	It("does not hand a node a kubeconfig that trusts any server", func() {
		admin := suite.WriteFile("kubeconfig", readFile(suite.Cluster.AdminKubeconfig))
		Expect(kubectlAs(admin, "config", "set-cluster", "harness", "--insecure-skip-tls-verify")).To(Succeed())
		Expect(complaint(m.kubeconfigCommand("pruner", "--output", file, "--kubeconfig", admin))).To(ContainSubstring("insecure-skip-tls-verify"))
	})

	It("tells a user without the rights whose kubeconfig to use", func() {
		visitor := suite.KubeconfigWithoutRights()
		Expect(complaint(m.kubeconfigCommand("pruner", "--output", file, "--kubeconfig", visitor))).To(ContainSubstring("cluster administrator"))
	})

	Context("in a cluster that signs nothing", func() {
		It("names the controller to check, and keeps the file that was there", func() {
			writeFile(file, "current-context: yc-node\n")
			Expect(complaint(m.kubeconfigCommand("pruner", "--output", file, "--timeout=1"))).To(ContainSubstring("kube-controller-manager"))
			Expect(readFile(file)).To(Equal("current-context: yc-node\n"))
		})

		It("takes its request away after Ctrl-C", func() {
			cmd := m.kubeconfigCommand("pruner", "--output", file)
			cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
			session := start(cmd)
			Eventually(signingRequests).ShouldNot(BeEmpty())

			Expect(syscall.Kill(-cmd.Process.Pid, syscall.SIGINT)).To(Succeed())

			Eventually(session).Should(gexec.Exit())
			Expect(file).NotTo(BeAnExistingFile())
		})
	})

	Context("with kube-controller-manager as the signer", func() {
		BeforeAll(func() { startSigner() })

		It("gives an agent a private file, with its own name and group and nothing of the admin's", func() {
			Expect(output(m.kubeconfigCommand("agent", "worker-1", "--output", file))).To(ContainSubstring("Renew it before"))

			Expect(certificateIn(file).Subject.String()).To(Equal("CN=yc-node-agent:worker-1,O=yc-node-agents"))
			Expect(certificateIn(file).NotAfter).To(BeTemporally("~", time.Now().Add(365*24*time.Hour), time.Hour))
			Expect(permissions(file)).To(Equal(os.FileMode(0o600)))
			Expect(support.Must(clientcmd.LoadFromFile(file)).AuthInfos).To(HaveLen(1))
		})

		It("confines that agent to its own Node", func() {
			m.issueForAgent("worker-1")
			agent := m.path(agentKubeconfig)
			suite.StartKubelet(harness.KubeletOptions{Name: "worker-1"})
			suite.StartKubelet(harness.KubeletOptions{Name: "worker-2"})

			Expect(kubectlAs(agent, "label", "node", "worker-1", "a=b")).To(Succeed())
			Expect(kubectlAs(agent, "label", "node", "worker-2", "a=b")).To(MatchError(ContainSubstring("ValidatingAdmissionPolicy")))
			Expect(kubectlAs(agent, "patch", "node", "worker-1", `--patch={"spec":{"unschedulable":true}}`)).To(MatchError(ContainSubstring("ValidatingAdmissionPolicy")))
			Expect(kubectlAs(agent, "delete", "node", "worker-1")).To(MatchError(ContainSubstring("forbidden")))
		})

		It("gives the pruner its own user, for the lifetime and server that were asked for", func() {
			output(m.kubeconfigCommand("pruner", "-o", file, "--lifetime", "12h", "--server", "https://127.0.0.1:1"))

			Expect(certificateIn(file).Subject.String()).To(Equal("CN=yc-node-pruner"))
			Expect(certificateIn(file).NotAfter).To(BeTemporally("~", time.Now().Add(12*time.Hour), 15*time.Minute))
			Expect(loadKubeconfig(file).Host).To(Equal("https://127.0.0.1:1"))
		})

		It("takes the longest name, read from a list with a BOM and CRLF", func() {
			name := strings.Repeat("worker-1.", 28) + "a"
			output(m.kubeconfigCommand("agent", "\ufeff"+name+"\r\n", "--output", file))
			Expect(certificateIn(file).Subject.CommonName).To(Equal("yc-node-agent:" + name))
		})

		It("warns that a loopback address is no use on another machine", func() {
			session := run(m.kubeconfigCommand("pruner", "--output", file))
			Expect(session).To(gexec.Exit(0))
			Expect(string(session.Err.Contents())).To(ContainSubstring("pass --server"))
		})

		It("renews in one step, with a new key, and the service's group can still read the file", func() {
			output(m.kubeconfigCommand("pruner", "--output", file, "--group", strconv.Itoa(os.Getgid())))
			before := readFile(file)
			reader := support.Must(os.Open(file))
			DeferCleanup(reader.Close)

			output(m.kubeconfigCommand("pruner", "--output", file))

			Expect(permissions(file)).To(Equal(os.FileMode(0o640)))
			Expect(loadKubeconfig(file).KeyData).NotTo(Equal(support.Must(clientcmd.RESTConfigFromKubeConfig([]byte(before))).KeyData))
			Expect(os.SameFile(support.Must(reader.Stat()), support.Must(os.Stat(file)))).To(BeFalse(), "the file was written in place")
		})

		It("closes a replaced file that was open to all", func() {
			writeFile(file, "")
			Expect(os.Chmod(file, 0o666)).To(Succeed())
			output(m.kubeconfigCommand("pruner", "--output", file))
			Expect(permissions(file)).To(Equal(os.FileMode(0o640)))
		})
	})
})
