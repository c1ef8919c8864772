package pruner_test

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/yc-node/yc-node/test/fakecloud"
	"github.com/yc-node/yc-node/test/harness"
	. "github.com/yc-node/yc-node/test/suite/support"
	"github.com/yc-node/yc-node/test/suite/support/fleet"
)

var _ = Describe("Rule 1, the Node is ours", func() {
	BeforeEach(func() { s.AddNode("witness") })

	It("deletes the Node of a deleted VM, and says so in Events, the log and a counter", func() {
		gone := s.AddNode("gone")
		pruner := s.Run()
		pruner.AwaitDecisions(1)

		gone.Delete()

		s.ExpectGone("gone")
		s.ExpectTold("gone", "VMMissing", gone.ID())
		s.ExpectTold("gone", "NodeDeleted", gone.ID())
		Expect(s.Events("gone", "")()).To(HaveEach(And(HaveField("Type", "Normal"), HaveField("Source.Component", harness.PrunerName))))
		Expect(pruner.LogRecords("NodeDeleted")).To(ConsistOf(HaveField("Node", "gone")))
		Expect(pruner.Gauge("events_total", "reason=NodeDeleted")()).To(BeEquivalentTo(1))
		Eventually(s.NodeWrites).Should(ConsistOf("delete gone"))
	})

	It("leaves other providers' Nodes, bare metal and other folders alone, and reads none of their Leases", func() {
		s.AddOrphan("aws", fleet.ProviderID("aws:///eu-west-1a/i-0123456789"))
		s.AddOrphan("lookalike", fleet.ProviderID("yandexcloud://fhm00000000000000404"))
		s.AddOrphan("bare-metal", fleet.ProviderID(""))
		s.AddOrphan("elsewhere", fleet.Annotated(harness.FolderAnnotation, fleet.OtherFolder))
		s.AddOrphan("control")
		pruner := s.Run()

		s.ExpectGone("control")
		s.ExpectKept(pruner, "aws", "lookalike", "bare-metal", "elsewhere")
		Expect(s.NodeWrites()).To(ConsistOf("delete control"))
		Expect(s.Events("", "")()).To(HaveEach(HaveField("InvolvedObject.Name", "control")))
		Expect(kubeletLeaseReads()).To(HaveEach("control"))
	})

	It("reports each providerID that does not parse, once, and goes on with the rest", func() {
		unparsable := map[string]string{
			"a-empty": "yandex://", "a-two-parts": "yandex://folder/name", "a-four-parts": "yandex://a/b/c/d",
			"a-quoted": `yandex://` + fakecloud.DefaultFolder + `/ru-central1-a/x" OR name="y`,
		}
		for name, id := range unparsable {
			s.AddOrphan(name, fleet.ProviderID(id))
		}
		s.AddOrphan("control")
		pruner := s.Run()

		s.ExpectGone("control")
		for name := range unparsable {
			s.ExpectTold(name, "ProviderIDInvalid", "providerID", "--provider-id")
		}
		pruner.Outlast()
		Expect(s.Events("", "ProviderIDInvalid")()).To(HaveLen(len(unparsable)))
		Expect(s.NodeWrites()).To(ConsistOf("delete control"))
	})

	It("deletes an uninitialized Node that has our providerID, and only warns of one that has none", func() {
		s.AddOrphan("no-agent", fleet.Uninitialized, fleet.ProviderID(""))
		s.AddOrphan("half-done", fleet.Uninitialized)
		s.AddNode("stuck", fleet.Uninitialized)
		pruner := s.Run("--uninitialized-warning-after=1s")

		s.ExpectGone("half-done")
		s.ExpectTold("no-agent", "NodeUninitialized", "yc-node-agent", "--prune-uninitialized-after")
		s.ExpectTold("stuck", "NodeUninitialized", "yc-node-agent")
		Eventually(pruner.Gauge("uninitialized_nodes")).Should(BeEquivalentTo(2))
		s.ExpectKept(pruner, "no-agent", "stuck")
	})

	It("with --prune-uninitialized-after, deletes a silent Node with no providerID that no VM fits", func() {
		register := func(name string, change func(*harness.KubeletOptions)) *harness.Kubelet {
			options := harness.KubeletOptions{Name: name, Silent: true}
			change(&options)
			return s.StartKubelet(options)
		}
		plain := func(*harness.KubeletOptions) {}
		stopped := s.Cloud.AddVM(fakecloud.Spec{Name: "by-name", Hostname: "by-hostname"})
		stopped.SetStatus(fakecloud.Stopped)
		kept := []string{"by-name", "by-hostname", stopped.Spec().FQDN(), "pool-" + stopped.ID()}
		for _, name := range kept {
			register(name, plain)
		}
		register("by-address", func(o *harness.KubeletOptions) { o.NodeIP = stopped.Spec().NICs[0].IP })
		register("control", func(o *harness.KubeletOptions) {
			o.Labels = map[string]string{"node-role.kubernetes.io/control-plane": ""}
		})
		register("excluded", func(o *harness.KubeletOptions) { o.Labels = map[string]string{"yc-node/exclude": "true"} })
		register("protected", func(o *harness.KubeletOptions) { o.Annotations = map[string]string{"yc-node/protect": ""} })
		register("metal", func(o *harness.KubeletOptions) { o.Untainted = true })
		s.KeepAlive(register("alive", plain))
		register("dead", plain)
		pruner := s.Run("--prune-uninitialized-after=1s")

		s.ExpectGone("dead")
		s.ExpectTold("dead", "NodeDeleted", "uninitialized")
		s.ExpectKept(pruner, append(kept, "by-address", "control", "excluded", "protected", "metal", "alive")...)
	})
})

var _ = Describe("Rule 2, the Node is unprotected", func() {
	BeforeEach(func() { s.AddNode("witness") })

	It("keeps a protected Node, whatever the annotation's value, until the annotation goes", func() {
		s.AddOrphan("protected", fleet.Protected)
		s.AddOrphan("says-false", fleet.Annotated("yc-node/protect", "false"))
		s.ExpectKept(s.Run(), "protected", "says-false")

		s.Kubectl("annotate", "node", "protected", "yc-node/protect-")

		s.ExpectGone("protected")
		Eventually(s.NodeWrites).Should(ConsistOf("delete protected"))
	})

	It("keeps a new Node whose VM the API does not show yet, and raises no Warning about a new uninitialized one", func() {
		s.AddNode("joining", fleet.Uninitialized, fleet.ProviderID(""))
		late := s.AddNode("late", fleet.NotReady)
		s.Cloud.SetFaults(fakecloud.Faults{HiddenFromList: []string{late.ID()}, HiddenFromGet: []string{late.ID()}})
		pruner := s.Run("--min-node-age=1h")

		Eventually(pruner.Gauge("suspect_nodes")).Should(BeEquivalentTo(1))
		s.ExpectKept(pruner, "late")
		s.Cloud.SetFaults(fakecloud.Faults{})

		Eventually(pruner.Gauge("suspect_nodes")).Should(BeZero())
		Expect(pruner.Gauge("events_total", "type=Warning")()).To(BeZero())
	})

	It("deletes a young Node when it comes of age, not at the next listing", func() {
		s.AddOrphan("young")
		born := Must(s.Node("young")()).CreationTimestamp.Time
		s.Run("--min-node-age=3s", "--interval=1h")

		Expect(s.WrittenAt("delete", "young")).To(BeTemporally(">=", born.Add(3*time.Second)))
	})
})

// kubeletLeaseReads names the Node of each Lease that a pruner has read.
func kubeletLeaseReads() []string {
	GinkgoHelper()
	var names []string
	for _, request := range Must(s.Cluster.Requests(harness.RequestFilter{Resource: "leases"})) {
		if request.Namespace != metav1.NamespaceSystem {
			names = append(names, request.Name)
		}
	}
	return names
}
