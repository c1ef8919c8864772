package agent_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"

	"github.com/yc-node/yc-node/test/fakecloud"
	"github.com/yc-node/yc-node/test/harness"
	. "github.com/yc-node/yc-node/test/suite/support"
)

var _ = Describe("Under systemd, the agent", func() {
	var (
		notices *gbytes.Buffer
		launch  harness.Launch
	)
	BeforeEach(func() {
		socket, heard := suite.ListenAsSystemd()
		notices, launch = heard, harness.Launch{Env: []string{socket, "WATCHDOG_USEC=300000"}}
	})

	It("is ready before its Node exists, and says how things stand until it stops", func() {
		agent := suite.LaunchAgent(workerVM(), launch)
		Eventually(notices).Should(gbytes.Say(`READY=1;STATUS=waiting for the kubelet to register the Node worker-1`))
		register()
		Eventually(notices).Should(gbytes.Say(`STATUS=the Node worker-1 is initialized\n`))
		Eventually(notices).Should(gbytes.Say(`(WATCHDOG=1\n){3}`))
		Expect(agent.Stop()).To(Succeed())
		Eventually(notices).Should(gbytes.Say(`STOPPING=1\n`))
	})

	It("is ready and alive without the API server, which may itself wait for the kubelet", func() {
		proxy := proxyForWorker()
		proxy.Partition()
		launch.Kubeconfig = proxy.Kubeconfig
		register()
		agent := suite.LaunchAgent(workerVM(), launch)
		Eventually(notices).Should(gbytes.Say(`READY=1;STATUS=waiting for the API server\n`))
		Eventually(notices).Should(gbytes.Say(`(WATCHDOG=1\n){3}`))
		Expect(agent.Healthy()).To(Succeed())
		Expect(agent.Ready()).To(MatchError(ContainSubstring("503")))

		proxy.Heal()
		Eventually(suite.Node(worker)).Should(BeInitialized())
	})

	It("is ready and alive without metadata, and names the cause", func() {
		vm := workerVM()
		vm.SetMetadataFault(fakecloud.MetadataFault{Status: 400})
		suite.LaunchAgent(vm, launch)
		Eventually(notices).Should(gbytes.Say(`READY=1;STATUS=waiting for metadata: .*gce_http_endpoint`))
		Eventually(notices).Should(gbytes.Say(`(WATCHDOG=1\n){3}`))
	})
})
