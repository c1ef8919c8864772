package features_test

import (
	"fmt"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/yc-node/yc-node/test/fakecloud"
	"github.com/yc-node/yc-node/test/harness"
	. "github.com/yc-node/yc-node/test/suite/support"
)

var _ = Describe("What an operator declares in three places", Ordered, func() {
	const team, tier, rack = "example.com/team", "example.com/tier", "example.com/rack"
	var config string

	It("arrives in the write that removes the uninitialized taint, later sources winning", func() {
		vm.Update(func(s *fakecloud.Spec) {
			s.Labels = map[string]string{"team": "vm", "tier": "vm", "rack": "vm", "billing": "not-chosen"}
			s.Attributes[labelsKey] = team + "=metadata"
			s.Attributes[taintsKey] = "dedicated=metadata:NoSchedule"
		})
		config = newConfig(`
labels: {example.com/team: file, example.com/tier: file}
annotations: {example.com/owner: 'Search, "on call" <search@example.com>'}
taints:
  - {key: dedicated, value: file, effect: NoSchedule}
  - {key: spot, effect: PreferNoSchedule}
`)
		join("--config="+config, "--vm-labels=team,tier,rack,absent", "--vm-label-prefix=example.com/")

		Expect(node()).To(And(
			HaveLabel(team, "metadata"), HaveLabel(tier, "file"), HaveLabel(rack, "vm"),
			lackLabel("example.com/billing"), lackLabel("example.com/absent"),
			HaveAnnotation("example.com/owner", `Search, "on call" <search@example.com>`),
			haveTaints("dedicated=metadata:NoSchedule", "spot:PreferNoSchedule"),
		))
		Eventually(suite.AgentWrites(worker)).Should(Equal([]string{"nodes/status", "nodes"}))
	})

	It("is recorded on the Node, with a version", func() {
		Expect(Must(node()).Annotations[record]).To(MatchJSON(`{
			"version": 1,
			"labels": ["example.com/rack", "example.com/team", "example.com/tier"],
			"annotations": ["example.com/owner"],
			"taints": ["dedicated:NoSchedule", "spot:PreferNoSchedule"]
		}`))
	})

	It("is put back when someone changes it", func() {
		before := Must(node())
		suite.UpdateNode(worker, func(n *corev1.Node) {
			n.Labels[team], n.Spec.Taints = "edited", nil
			delete(n.Annotations, "example.com/owner")
		})
		Eventually(node, promptly).Should(And(
			HaveField("Labels", before.Labels), HaveField("Annotations", before.Annotations), HaveField("Spec", before.Spec)))
	})

	It("falls back to the earlier source as each later one is withdrawn", func() {
		vm.Update(func(s *fakecloud.Spec) { delete(s.Attributes, labelsKey); delete(s.Attributes, taintsKey) })
		Eventually(node, promptly).Should(And(HaveLabel(team, "file"), haveTaints("dedicated=file:NoSchedule", "spot:PreferNoSchedule")))

		save(config, "# Nothing for now.\n")
		Eventually(node, promptly).Should(And(HaveLabel(team, "vm"), HaveLabel(tier, "vm"), haveTaints(), lackAnnotation("example.com/owner")))
	})

	It("leaves no trace once nothing is declared", func() {
		vm.Update(func(s *fakecloud.Spec) { clear(s.Labels) })
		Eventually(node, promptly).Should(And(BeInitialized(), lackLabel(team), lackLabel(tier), lackLabel(rack), lackAnnotation(record)))
		Eventually(suite.Messages(worker, "NodeUpdated")).Should(ContainElement(ContainSubstring("remove label " + rack)))
	})
})

var _ = Describe("A VM's labels", func() {
	BeforeEach(func() {
		vm.Update(func(s *fakecloud.Spec) { s.Labels = map[string]string{"team": "search", "owner": "ops@example.com"} })
	})

	It("are not copied by default", func() {
		join()
		Expect(Must(node()).Labels).NotTo(ContainElement("search"))
	})

	It("go under vm.yandex.cloud/, but for a value that Kubernetes forbids", func() {
		join("--vm-labels=team,owner")
		Expect(node()).To(And(HaveLabel("vm.yandex.cloud/team", "search"), lackLabel("vm.yandex.cloud/owner")))
		suite.ExpectWarning(worker, "DeclarationSkipped", "vm.yandex.cloud/owner", "ops@example.com")
	})
})

var _ = Describe("The VM's metadata keys", func() {
	It("may have spaces, CRLF, a BOM and a trailing comma around their entries", func() {
		vm.SetAttribute(labelsKey, "\ufeff a=1,\r\n  b=2\r\nc= , d=4 e=5,\n")
		vm.SetAttribute(taintsKey, "x=1:NoSchedule ,\r\n y:NoExecute\nz=:PreferNoSchedule x=2:NoExecute\n")
		join()
		Expect(node()).To(And(
			HaveLabel("a", "1"), HaveLabel("b", "2"), HaveLabel("c", ""), HaveLabel("d", "4"), HaveLabel("e", "5"),
			haveTaints("x=1:NoSchedule", "y:NoExecute", "z:PreferNoSchedule", "x=2:NoExecute"),
		))
		Consistently(suite.Events(worker, ""), aMoment/2).ShouldNot(ContainElement(HaveField("Type", corev1.EventTypeWarning)))
	})

	It("may hold labels that are invalid or reserved, which are named, skipped, and block nothing", func() {
		skipped := []string{
			"no-value", "-bad-key=x", "long=" + strings.Repeat("x", 64), `quote="},"spec":{`,
			"node-role.kubernetes.io/worker=", "x.k8s.io/a=b", "yc-node/a=b", "topology.kubernetes.io/zone=elsewhere",
		}
		vm.SetAttribute(labelsKey, strings.Join(skipped, ",")+",good=yes,notkubernetes.io/a=b")
		agent := join()
		Expect(node()).To(And(
			HaveLabel("good", "yes"), HaveLabel("notkubernetes.io/a", "b"), HaveLabel(corev1.LabelTopologyZone, fakecloud.DefaultZone),
			HaveField("Labels", HaveLen(3+4+2)), // The kubelet's, topology, and those two.
		))
		for _, entry := range skipped {
			key, _, _ := strings.Cut(entry, "=")
			suite.ExpectWarning(worker, "DeclarationSkipped", key, labelsKey)
		}
		suite.ExpectWarning(worker, "DeclarationSkipped", "node-role.kubernetes.io/worker", "allowedKeys")

		vm.SetAttribute(labelsKey, "good=yes")
		Eventually(suite.AgentWarnings(agent, "DeclarationSkipped")).Should(BeZero())
	})

	It("may use reserved keys that --allowed-keys opens, but never the agent's own", func() {
		vm.SetAttribute(labelsKey, "node-role.kubernetes.io/gpu=,x.k8s.io/a=b,x.k8s.io/ab=c,topology.kubernetes.io/zone=elsewhere")
		vm.SetAttribute(taintsKey, "node-role.kubernetes.io/gpu:NoSchedule")
		join("--allowed-keys=node-role.kubernetes.io/,x.k8s.io/a,topology.kubernetes.io/")
		Expect(node()).To(And(
			HaveLabel("node-role.kubernetes.io/gpu", ""), HaveLabel("x.k8s.io/a", "b"), lackLabel("x.k8s.io/ab"),
			HaveLabel(corev1.LabelTopologyZone, fakecloud.DefaultZone), haveTaints("node-role.kubernetes.io/gpu:NoSchedule"),
		))
	})

	DescribeTable("keep a new Node uninitialized until a taint that cannot be applied is fixed",
		func(taints, named string) {
			vm.SetAttribute(taintsKey, taints)
			register()
			suite.StartAgent(vm)
			suite.ExpectWarning(worker, "TaintNotApplied", named, "stays uninitialized")
			Expect(node()).To(HaveTaint(harness.UninitializedTaint))

			vm.SetAttribute(taintsKey, "dedicated=gpu:NoSchedule")
			Eventually(node, promptly).Should(And(BeInitialized(), haveTaints("dedicated=gpu:NoSchedule")))
		},
		Entry("no effect", "dedicated=gpu", "dedicated=gpu"),
		Entry("a mistyped effect", "fine:NoSchedule,dedicated=gpu:NoShedule", "NoShedule"),
		Entry("a reserved key", "node.kubernetes.io/dedicated:NoSchedule", "allowedKeys"),
		Entry("too many", strings.Repeat("a:NoSchedule,", 501), "500"),
	)

	It("may hold 500 labels", func() {
		var labels []string
		for i := range 500 {
			labels = append(labels, fmt.Sprintf("example.com/label-%d=%[1]d", i))
		}
		vm.SetAttribute(labelsKey, strings.Join(labels, ","))
		join()
		Expect(node()).To(HaveLabel("example.com/label-499", "499"))
		Eventually(suite.Events(worker, "NodeInitialized")).Should(HaveLen(1))
	})

	Describe("once they have been applied", func() {
		BeforeEach(func() {
			vm.Update(func(s *fakecloud.Spec) {
				s.Labels["rack"], s.Attributes[labelsKey], s.Attributes[taintsKey] = "r1", "team=search", "dedicated=gpu:NoSchedule"
			})
			join("--vm-labels=rack")
		})
		unchanged := And(HaveLabel("team", "search"), HaveLabel("vm.yandex.cloud/rack", "r1"), haveTaints("dedicated=gpu:NoSchedule"))

		It("remove nothing through a typo", func() {
			vm.Update(func(s *fakecloud.Spec) {
				s.Attributes[labelsKey], s.Attributes[taintsKey] = "team=se@rch", "dedicated=gpu;NoSchedule"
			})
			suite.ExpectWarning(worker, "TaintNotApplied", "dedicated")
			suite.ExpectWarning(worker, "DeclarationSkipped", "team")
			Expect(node()).To(unchanged)
		})

		DescribeTable("remove nothing when a reply lacks",
			func(part string) {
				calls := vm.MetadataCalls()
				vm.SetMetadataFault(fakecloud.MetadataFault{Omit: []string{part}})
				Eventually(vm.MetadataCalls).Should(BeNumerically(">", calls+1))
				Consistently(node, aMoment/2).Should(And(unchanged, HaveAnnotation(harness.FolderAnnotation, fakecloud.DefaultFolder)))
			},
			Entry("the user's keys", "attributes"),
			Entry("the VM's labels", "vendor"),
		)
	})
})
