package agent_test

import (
	"context"
	"fmt"
	"net"
	"os"
	"strings"
	"syscall"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/yc-node/yc-node/test/fakecloud"
	"github.com/yc-node/yc-node/test/harness"
	. "github.com/yc-node/yc-node/test/suite/support"
)

var _ = Describe("The command line", func() {
	It("gives the version", func() {
		agent := Finished(suite.StartAgent(workerVM(), "--version"))
		Expect(agent.ExitCode()).To(BeZero())
		Expect(agent.Stdout()).To(Equal("yc-node-agent test\n"))
	})

	It("has help that names the commands, and each flag with its environment twin", func() {
		agent := Finished(suite.StartAgent(workerVM(), "--help"))
		Expect(agent.ExitCode()).To(BeZero())
		help := agent.Stdout()
		Expect(help).To(And(ContainSubstring("doctor"), ContainSubstring("plan"), ContainSubstring("127.0.0.1:9791")))
		ExpectFlagsWithTwins(help, 16)
	})

	DescribeTable("stops at a bad setting, names the flag, and asks nothing of anyone",
		func(arg string) {
			vm := workerVM()
			fake := strings.TrimPrefix(Must(vm.MetadataURL()), "http://")
			agent := Finished(suite.StartAgent(vm, strings.Replace(arg, "FAKE", fake, 1)))
			flag, _, _ := strings.Cut(arg, "=")
			Expect(agent.ExitCode()).NotTo(BeZero())
			Expect(agent.Logs()).To(ContainSubstring(flag))
			Expect(vm.MetadataCalls()).To(BeZero())
			Expect(suite.Requests(harness.RequestFilter{UserAgent: harness.AgentName})()).To(BeEmpty())
		},
		EntryDescription("%s"),
		Entry(nil, "--no-such-flag"),
		Entry(nil, "--node-name=two words"),
		Entry(nil, "--metadata-url=FAKE"),
		Entry(nil, "--metadata-url=http://FAKE/computeMetadata/v1"),
		Entry(nil, "--api-server=ftp://FAKE"),
		Entry(nil, "--kubeconfig=/no/such/file"),
		Entry(nil, "--listen-address=9791"),
		Entry(nil, "--log-level=loud"),
		Entry(nil, "--log-format=xml"),
		Entry(nil, "--internal-subnets=10.0.0.0/33"),
		Entry(nil, "--external-subnets=10.0.0.1"),
		Entry(nil, "--allowed-keys=*"),
		Entry(nil, "--vm-label-prefix=a/b/"),
		Entry(nil, "--boot-id-file=/no/such/file"),
	)

	It("reports all bad settings together, those from the environment too", func() {
		agent := Finished(suite.LaunchAgent(workerVM(), harness.Launch{
			Args: []string{"--node-name=a_b"}, Env: []string{"YC_NODE_INTERNAL_SUBNETS=10.0.0.0/33"},
		}))
		Expect(agent.ExitCode()).NotTo(BeZero())
		Expect(agent.Logs()).To(And(ContainSubstring("--node-name"), ContainSubstring("--internal-subnets")))
	})

	It("stops where its port is taken", func(ctx context.Context) {
		taken := Must(new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0"))
		address := taken.Addr().String()
		DeferCleanup(taken.Close)
		agent := Finished(suite.StartAgent(workerVM(), "--listen-address="+address))
		Expect(agent.ExitCode()).NotTo(BeZero())
		Expect(agent.Logs()).To(And(ContainSubstring("--listen-address"), ContainSubstring(address)))
	})

	It("takes settings from the environment, stray newlines and all, below the flags", func() {
		kubeconfig := Must(suite.Cluster.Kubeconfig(Must(suite.Cluster.AgentIdentity(worker))))
		agent := suite.JoinAgent(threeNICVM(), harness.Launch{
			Args: []string{"--external-subnets=e9b0storage"},
			Env: []string{
				"NODE_NAME=another", "YC_NODE_NODE_NAME=Worker-1\n",
				"KUBECONFIG=/no/such/file", "YC_NODE_KUBECONFIG=" + kubeconfig + "\n",
				"YC_NODE_INTERNAL_SUBNETS=e9b0back,\r\n e9b0other\r\n", "YC_NODE_EXTERNAL_SUBNETS=e9b0front",
				"YC_NODE_LOG_FORMAT=text\n", "YC_NODE_LOG_LEVEL=debug\n", "YC_NODE_DRY_RUN=false\n",
			},
		})
		Expect(suite.Node(worker)()).To(HaveAddresses("InternalIP=10.1.0.7", external, "ExternalIP=10.5.0.7", hostname))
		Eventually(agent.Logs).Should(ContainSubstring("reason=NodeInitialized node=" + worker))
	})

	It("takes a variable that is set but empty, as in an environment file, for one that is not set", func() {
		suite.JoinAgent(workerVM(), harness.Launch{Env: []string{
			"YC_NODE_NODE_NAME=", "YC_NODE_KUBECONFIG=", "YC_NODE_API_SERVER=", "YC_NODE_CONFIG=",
			"YC_NODE_INTERNAL_SUBNETS=", "YC_NODE_DRY_RUN=", "YC_NODE_LOG_LEVEL=",
		}})
		Expect(suite.Node(worker)()).To(HaveAddresses(internal, hostname))
	})

	It("reaches the API server at --api-server when the kubeconfig's address does not work", func() {
		dead := proxyForWorker()
		dead.Partition()
		suite.JoinAgent(workerVM(), harness.Launch{
			Kubeconfig: dead.Kubeconfig, Args: []string{"--api-server=" + strings.TrimPrefix(suite.Cluster.URL, "https://")},
		})
		Expect(dead.Requests(nil)).To(BeEmpty())
	})

	It("writes nothing with --dry-run, and logs each change once", func() {
		vm := workerVM()
		vm.SetAttribute("k8s-node-labels", "not a label")
		register()
		agent := suite.StartAgent(vm, "--dry-run")
		logged := func() []harness.LogRecord { return agent.LogRecords("NodeInitialized") }
		Eventually(logged).Should(ConsistOf(HaveField("Message", And(HavePrefix("Dry run"), ContainSubstring(vm.ProviderID())))))
		suite.UpdateNode(worker, func(node *corev1.Node) { node.Labels["team"] = "search" })
		Consistently(logged, aMoment).Should(HaveLen(1))

		Expect(agent.Stop()).To(Succeed())
		Expect(agent.LogRecords("DeclarationSkipped")).To(HaveLen(1))
		Expect(suite.Requests(harness.RequestFilter{UserAgent: harness.AgentName, WritesOnly: true})()).To(BeEmpty())
		Expect(suite.Node(worker)()).To(beUntouched())
	})

	It("listens nowhere with an empty --listen-address", func() {
		vm := workerVM()
		register()
		agent := suite.LaunchAgent(vm, harness.Launch{Args: []string{"--listen-address="}, Network: suite.StartNetwork(vm)})
		Eventually(suite.Node(worker)).Should(BeInitialized())
		// The namespace's two listeners are its relays to the API server and to metadata.
		const listening = " 0A "
		tcp := procFile(agent, "net/tcp") + procFile(agent, "net/tcp6")
		Expect(strings.Count(tcp, listening)).To(Equal(2), tcp)
	})
})

var _ = Describe("A signal to stop", func() {
	DescribeTable("ends the agent cleanly, and leaves the Node as it is",
		func(signal syscall.Signal) {
			agent := suite.JoinAgent(workerVM(), harness.Launch{})
			Eventually(suite.Events(worker, "NodeInitialized")).Should(HaveLen(1))
			Expect(agent.Signal(signal)).To(Succeed())
			Expect(Finished(agent).ExitCode()).To(BeZero())
			Expect(agent.LogRecords("")).To(HaveEach(HaveField("Level", "INFO")))
			Expect(suite.Node(worker)()).To(BeInitialized())
		},
		Entry("SIGTERM", syscall.SIGTERM),
		Entry("SIGINT", syscall.SIGINT),
	)

	It("is heeded while a write and the metadata service both hang", func() {
		vm, proxy := workerVM(), proxyForWorker()
		proxy.SetHooks(harness.ProxyHooks{Before: atWrite(proxy, 1, func(ctx context.Context) error {
			vm.SetMetadataFault(fakecloud.MetadataFault{Hang: true})
			<-ctx.Done()
			return ctx.Err()
		})})
		register()
		agent := suite.LaunchAgent(vm, harness.Launch{Kubeconfig: proxy.Kubeconfig})
		Eventually(func() []harness.ProxyRequest { return proxy.Requests(harness.ProxyRequest.IsNodeWrite) }).ShouldNot(BeEmpty())
		Expect(agent.Stop()).To(Succeed())
		Expect(agent.ExitCode()).To(BeZero())
		Expect(agent.LogRecords("")).To(HaveEach(HaveField("Level", "INFO")))
	})
})

func procFile(program *harness.Program, name string) string {
	GinkgoHelper()
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", program.PID(), name))
	// A kernel may lack IPv6.
	Expect(err).To(Or(Not(HaveOccurred()), MatchError(os.ErrNotExist)))
	return string(text)
}
