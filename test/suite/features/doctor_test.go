package features_test

import (
	"context"
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/yc-node/yc-node/test/fakecloud"
	"github.com/yc-node/yc-node/test/harness"
	. "github.com/yc-node/yc-node/test/suite/support"
)

type doctorResult struct {
	Checks []struct{ Name, Result, Detail, Fix string }
}

var _ = Describe("yc-node-agent doctor", func() {
	checks := []string{"metadata", "config", "certificate", "api-server", "rights", "node", "cloud-provider", "provider-id", "node-ip", "declarations", "gates", "warnings"}
	finding := func(name, result string) OmegaMatcher {
		return And(HaveField("Name", name), HaveField("Result", result))
	}
	// working registers an initialized Node, after a change to it.
	working := func(change func(*harness.KubeletOptions)) {
		GinkgoHelper()
		options := harness.InitializedOn(vm)
		change(&options)
		suite.RegisterNode(options)
	}
	asItIs := func(*harness.KubeletOptions) {}

	It("passes every check on a healthy node, for people and in JSON", func() {
		bus := newSystemBus()
		bus.start()
		bus.set("containerd.service", "active")
		launch := harness.Launch{Args: inBoot("first", newConfig(unitGate)), Env: bus.env()}
		launch.Args = append(launch.Args, "--listen-address="+suite.JoinAgent(vm, launch).Address)

		doctor := explain("doctor", launch)
		Expect(doctor.ExitCode()).To(BeZero())
		for _, check := range checks {
			Expect(doctor.Stdout()).To(MatchRegexp(`(?m)^OK +%s +\S`, check))
		}
		report, status := explainInJSON[doctorResult]("doctor", launch)
		Expect(status).To(BeZero())
		Expect(report.Checks).To(And(HaveLen(len(checks)+1), ContainElement(finding("shutdown", "ok")), HaveEach(HaveField("Result", "ok"))))
	})

	It("shows people each failure with its fix, and goes on past the first", func() {
		vm.SetMetadataFault(fakecloud.MetadataFault{Down: true})
		doctor := explain("doctor", harness.Launch{})
		Expect(doctor.ExitCode()).To(Equal(1))
		Expect(doctor.Stdout()).To(And(
			MatchRegexp(`FAILED +metadata +.*\n +Fix: \S`), MatchRegexp(`OK +rights`),
			MatchRegexp(`FAILED +node +.*\n +Fix: \S`), MatchRegexp(`SKIPPED +provider-id`),
		))
	})

	It("warns, and exits 0, where the Node is only not initialized yet", func() {
		register()
		report, status := explainInJSON[doctorResult]("doctor", harness.Launch{})
		Expect(status).To(BeZero())
		Expect(report.Checks).To(ContainElements(finding("node", "warning"), finding("cloud-provider", "ok")))
	})

	It("warns where the kubelet has taken the addresses back", func(ctx context.Context) {
		Expect(join().Stop()).To(Succeed())
		patch := []byte(`{"status":{"addresses":[{"type":"InternalIP","address":"172.17.0.1"}]}}`)
		Must(suite.Cluster.Client.CoreV1().Nodes().Patch(ctx, worker, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: "kubelet"}, "status"))
		report, _ := explainInJSON[doctorResult]("doctor", harness.Launch{})
		Expect(report.Checks).To(ContainElement(And(finding("cloud-provider", "warning"), HaveField("Fix", ContainSubstring("--cloud-provider=external")))))
	})

	DescribeTable("fails the right check, with the cause and a fix, and exits 1",
		func(check, cause, fix string, arrange func(*harness.Launch)) {
			var launch harness.Launch
			arrange(&launch)
			report, status := explainInJSON[doctorResult]("doctor", launch)
			Expect(status).To(Equal(1))

			var failed doctorResult
			Expect(report.Checks).To(ContainElement(HaveField("Result", "failed"), &failed.Checks))
			for _, name := range slices.DeleteFunc(slices.Clone(checks), func(name string) bool { return name == "certificate" }) {
				Expect(report.Checks).To(ContainElement(HaveField("Name", name)))
			}
			first := failed.Checks[0]
			Expect(first.Name).To(Equal(check))
			Expect(first.Detail + first.Fix).To(ContainSubstring(cause))
			Expect(first.Fix).To(ContainSubstring(fix))
		},
		Entry("metadata that is turned off", "metadata", "HTTP 400", "gce_http_endpoint", func(*harness.Launch) {
			working(asItIs)
			vm.SetMetadataFault(fakecloud.MetadataFault{Status: 400})
		}),
		Entry("a bad config", "config", "line 1: lables", "--config", func(launch *harness.Launch) {
			working(asItIs)
			launch.Args = []string{"--config=" + newConfig("lables: {}")}
		}),
		Entry("no kubeconfig", "api-server", "no such file", "--kubeconfig", func(launch *harness.Launch) {
			launch.Kubeconfig = "/no/such/file"
		}),
		Entry("an API server that is down", "api-server", "refused", "--api-server", func(launch *harness.Launch) {
			launch.Args = []string{"--api-server=" + Must(suite.Cluster.FreeAddress())}
		}),
		Entry("a credential that has expired", "api-server", "credential", "Renew", func(launch *harness.Launch) {
			launch.Kubeconfig = Must(suite.Cluster.Kubeconfig(harness.Identity{Token: "expired"}))
		}),
		Entry("a credential without rights", "rights", "patch nodes/status", "RBAC", func(launch *harness.Launch) {
			launch.Kubeconfig = suite.KubeconfigWithoutRights()
		}),
		Entry("no Node", "node", worker, "--node-name", func(*harness.Launch) {}),
		Entry("a kubelet without the flag", "cloud-provider", "providerID", "--cloud-provider=external", func(*harness.Launch) {
			suite.RegisterNode(harness.KubeletOptions{Name: worker, Untainted: true})
		}),
		Entry("another VM's Node", "provider-id", "fhm0an0older0machine", "kubectl delete node", func(*harness.Launch) {
			working(func(o *harness.KubeletOptions) { o.ProviderID = "yandex://fhm0an0older0machine" })
		}),
		Entry("a --node-ip that is nowhere", "node-ip", "100.64.0.7", "Correct the flag", func(launch *harness.Launch) {
			working(func(o *harness.KubeletOptions) { o.NodeIP = "100.64.0.7" })
			launch.Network = suite.StartNetwork(vm)
		}),
		Entry("a reserved label", "declarations", "kubernetes.io/role", "allowedKeys", func(*harness.Launch) {
			working(asItIs)
			vm.SetAttribute(labelsKey, "kubernetes.io/role=worker")
		}),
		Entry("no D-Bus socket", "gates", "D-Bus", "socket", func(launch *harness.Launch) {
			working(asItIs)
			launch.Args = []string{"--config=" + newConfig(unitGate)}
		}),
		Entry("a NIC that is not configured", "gates", secondMAC, "configure the NIC", func(launch *harness.Launch) {
			working(asItIs)
			launch.Args, launch.Network = []string{"--config=" + newConfig(nicGate)}, twoNICs()
		}),
	)
})
