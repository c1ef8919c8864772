package deploy_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/yc-node/yc-node/test/harness"
	. "github.com/yc-node/yc-node/test/suite/support"
)

const (
	ownNode    = "own"
	restricted = "node-restriction.kubernetes.io/pci"
	allowHint  = "unless the yc-node chart lists it in allowedKeys"
)

func taintKeys() []string {
	return []string{
		harness.UninitializedTaint, "yc-node/booting", "dedicated", corev1.TaintNodeUnschedulable,
		"opened", "opened-not", "team.example.com/gpu", "not.yc-node/booting",
	}
}

func taintPath(key string) string { return fmt.Sprint("/spec/taints/", slices.Index(taintKeys(), key)) }
func dropTaint(key string) patch  { return edit("remove", taintPath(key), "null") }

// registerOwnNode makes the Node afresh, with something of everyone's on it.
func registerOwnNode(customize ...func(*corev1.Node)) *corev1.Node {
	GinkgoHelper()
	options := harness.InitializedOn(suite.AddVM(ownNode))
	options.Labels[restricted], options.Labels["team"] = "false", "search"
	for _, key := range taintKeys() {
		options.Taints = append(options.Taints, corev1.Taint{Key: key, Value: "true", Effect: corev1.TaintEffectNoSchedule})
	}
	node := options.Node()
	node.Spec.Unschedulable = true
	node.Status.Conditions = append(node.Status.Conditions, corev1.NodeCondition{Type: "yc-node/Maintenance", Status: corev1.ConditionTrue})
	for _, change := range customize {
		change(node)
	}
	Expect(suite.Cluster.Clean(context.Background())).To(Succeed())
	return Must(suite.Cluster.Client.CoreV1().Nodes().Create(context.Background(), node, metav1.CreateOptions{}))
}

func writeError(p patch, client kubernetes.Interface) error {
	_, err := p.send(client, ownNode)
	return err
}

var _ = Describe("The admission policy", Ordered, ContinueOnFailure, func() {
	var agents map[string]kubernetes.Interface

	BeforeAll(func() {
		install(`allowedKeys: [node-role.kubernetes.io/worker, pool.k8s.io/, opened, team.example.com/]`)
		awaitOpen("opened")
		Eventually(report).WithArguments(clientOf(certificateOf("other")), "Pod", ownNode, "kubelet").Should(beRefused())
		agents = map[string]kubernetes.Interface{
			"a pod's token": clientOf(agentPodOn(ownNode).token()),
			"a certificate": clientOf(certificateOf(ownNode)),
		}
	})

	passes := func(p patch, customize ...func(*corev1.Node)) {
		GinkgoHelper()
		for credential, client := range agents {
			before := registerOwnNode(customize...)
			after, err := p.send(client, ownNode)
			Expect(err).NotTo(HaveOccurred(), credential)
			Expect(after.ResourceVersion).NotTo(Equal(before.ResourceVersion), "the patch changed nothing")
		}
	}
	refuses := func(p patch, message ...string) {
		GinkgoHelper()
		registerOwnNode()
		for credential, client := range agents {
			Expect(writeError(p, client)).To(beRefused(message...), credential)
		}
	}

	DescribeTable("lets an agent change on its own Node", passes,
		Entry("providerID", merge(`{"spec":{"providerID":"yandex://a"}}`), func(n *corev1.Node) { n.Spec.ProviderID = "" }),
		Entry("addresses", merge(`{"status":{"addresses":[{"type":"InternalIP","address":"10.0.0.9"}]}}`).viaStatus()),
		Entry("a new condition of ours", patch{kind: types.StrategicMergePatchType,
			body: `{"status":{"conditions":[{"type":"yc-node/GatesWaiting","status":"True"}]}}`}.viaStatus()),
		Entry("a condition of ours", edit("replace", "/status/conditions/1/status", `"False"`).viaStatus()),
		Entry("the zone", setLabel(corev1.LabelTopologyZone)),
		Entry("the region", setLabel(corev1.LabelTopologyRegion)),
		Entry("the beta zone", setLabel(corev1.LabelFailureDomainBetaZone)),
		Entry("the beta region", setLabel(corev1.LabelFailureDomainBetaRegion)),
		Entry("a plain label", setLabel("team")),
		Entry("a plain label, by removing it", dropLabel("team")),
		Entry("a label of a domain that only ends like a reserved one", setLabel("cluster.x-k8s.io/pool")),
		Entry("a label of a domain that only starts like one", setLabel("kubernetes.io.example.com/pool")),
		Entry("an annotation", setAnnotation("yc-node/managed")),
		Entry("a taint, by adding it", addTaint("example.com/spot")),
		Entry("the uninitialized taint, by removing it", dropTaint(harness.UninitializedTaint)),
		Entry("a taint of ours, by removing it", dropTaint("yc-node/booting")),
		Entry("a label in allowedKeys", setLabel("node-role.kubernetes.io/worker")),
		Entry("a label under a prefix in allowedKeys", setLabel("pool.k8s.io/name")),
		Entry("an annotation under that prefix", setAnnotation("pool.k8s.io/name")),
		Entry("a taint under that prefix, by adding it", addTaint("pool.k8s.io/name")),
		Entry("a taint in allowedKeys, by removing it", dropTaint("opened")),
		Entry("the value of a taint under a prefix in allowedKeys", edit("replace", taintPath("team.example.com/gpu")+"/value", `"new"`)),
		Entry("a Node that has nothing yet",
			merge(`{"metadata":{"labels":{"a":"b"},"annotations":{"a":"b"}},"spec":{"taints":[{"key":"a","effect":"NoSchedule"}]}}`),
			func(n *corev1.Node) { *n = corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: ownNode}} }),
	)

	It("stays within the API server's budget for CEL on a very large Node", func() {
		var added []string
		for i := range 1000 {
			added = append(added, fmt.Sprintf(`"example.com/label-%d":"new"`, i))
		}
		passes(merge(`{"metadata":{"labels":{%[1]s},"annotations":{%[1]s}}}`, strings.Join(added, ",")), func(n *corev1.Node) {
			for i := range 1000 {
				n.Labels[fmt.Sprint("feature.node.kubernetes.io/cpu-", i)] = "true"
			}
			for i := range 100 {
				n.Spec.Taints = append(n.Spec.Taints, corev1.Taint{Key: fmt.Sprint("taint-", i), Effect: corev1.TaintEffectNoSchedule})
				n.Status.Images = append(n.Status.Images, corev1.ContainerImage{Names: []string{fmt.Sprintf("example.com/image@sha256:%064d", i)}})
			}
		})
	})

	DescribeTable("refuses a reserved key as a label, an annotation and a taint, and names it",
		func(key string) {
			refuses(setLabel(key), "an agent may not change the label", key, allowHint)
			refuses(setLabel(key).viaStatus(), "an agent may not change the label", key, allowHint)
			refuses(setAnnotation(key), "an agent may not change the annotation", key, allowHint)
			refuses(setAnnotation(key).viaStatus(), "an agent may not change the annotation", key, allowHint)
			refuses(addTaint(key), "an agent may not add the taint", key, allowHint)
		},
		EntryDescription("%s"),
		Entry(nil, "kubernetes.io/hostname"),
		Entry(nil, "k8s.io/a"),
		Entry(nil, "a.b.k8s.io/c"),
		Entry(nil, restricted),
		Entry(nil, "node-role.kubernetes.io/control-plane"),
		Entry(nil, "node-role.kubernetes.io/worker2"),
		Entry(nil, "other.pool.k8s.io/name"),
		Entry(nil, "topology.kubernetes.io/rack"),
		Entry(nil, "node.kubernetes.io/out-of-service"),
	)

	DescribeTable("does not let an agent", refuses,
		Entry("remove a reserved label", dropLabel(restricted), "an agent may not change the label", restricted),
		Entry("remove all labels", merge(`{"metadata":{"labels":null}}`), "an agent may not change the label"),
		Entry("remove all annotations", merge(`{"metadata":{"annotations":null}}`), "an agent may not change the annotation volumes.kubernetes.io/"),
		Entry("set a reserved annotation in capitals", setAnnotation("Node.Kubernetes.IO/a"), "an agent may not change the annotation"),
		Entry("set the zone as an annotation", setAnnotation(corev1.LabelTopologyZone), "an agent may not change the annotation"),
		Entry("set a reserved label by server-side apply", patch{kind: types.ApplyPatchType,
			body: `{"apiVersion":"v1","kind":"Node","metadata":{"name":"own","labels":{"k8s.io/a":"b"}}}`}, "an agent may not change the label k8s.io/a"),

		Entry("remove another's taint", dropTaint("dedicated"), "an agent may not remove or change the taint dedicated", allowHint),
		Entry("remove a taint of Kubernetes", dropTaint(corev1.TaintNodeUnschedulable), "an agent may not remove or change the taint"),
		Entry("remove a taint that only starts like an allowed one", dropTaint("opened-not"), "an agent may not remove or change the taint opened-not"),
		Entry("remove a taint that only looks like ours", dropTaint("not.yc-node/booting"), "an agent may not remove or change the taint not.yc-node/booting"),
		Entry("remove all taints", merge(`{"spec":{"taints":null}}`), "an agent may not remove or change the taint dedicated"),
		Entry("change a taint's value", edit("replace", taintPath("dedicated")+"/value", `"new"`), "an agent may not remove or change the taint dedicated"),
		Entry("change a taint's effect", edit("replace", taintPath("dedicated")+"/effect", `"PreferNoSchedule"`), "an agent may not remove or change the taint dedicated"),
		Entry("change a taint's time", edit("add", taintPath("dedicated")+"/timeAdded", `"2030-01-01T00:00:00Z"`), "an agent may not remove or change the taint dedicated"),
		Entry("add the uninitialized taint with another effect", addTaint(harness.UninitializedTaint), "an agent may not add the taint"),

		Entry("uncordon itself", merge(`{"spec":{"unschedulable":null}}`), "an agent may not change spec.unschedulable"),
		Entry("choose its pod range", merge(`{"spec":{"podCIDR":"10.0.0.0/8","podCIDRs":["10.0.0.0/8"]}}`), "an agent may not change spec.podCIDR"),
		Entry("add a finalizer", merge(`{"metadata":{"finalizers":["example.com/hold"]}}`), "an agent may not change metadata.finalizers"),
		Entry("add a finalizer through the status", merge(`{"metadata":{"finalizers":["example.com/hold"]}}`).viaStatus(), "an agent may not change metadata.finalizers"),
		Entry("add an owner", merge(`{"metadata":{"ownerReferences":[{"apiVersion":"v1","kind":"Node","name":"gone","uid":"1"}]}}`),
			"an agent may not change metadata.ownerReferences"),
		Entry("change its capacity", merge(`{"status":{"capacity":{"cpu":"999"}}}`).viaStatus(), "an agent may not change status."),
		Entry("change its kubelet's port", merge(`{"status":{"daemonEndpoints":{"kubeletEndpoint":{"Port":22}}}}`).viaStatus(), "an agent may not change status.daemonEndpoints"),
		Entry("claim a volume", merge(`{"status":{"volumesInUse":["disk"]}}`).viaStatus(), "an agent may not change status.volumesInUse"),

		Entry("change Ready", edit("replace", "/status/conditions/0/status", `"False"`).viaStatus(), "an agent may change only conditions"),
		Entry("remove Ready", edit("remove", "/status/conditions/0", "null").viaStatus(), "an agent may change only conditions"),
		Entry("add a second Ready", edit("add", "/status/conditions/0", `{"type":"Ready","status":"False"}`).viaStatus(), "an agent may change only conditions"),
		Entry("add another's condition", edit("add", "/status/conditions/-", `{"type":"NetworkUnavailable","status":"False"}`).viaStatus(), "an agent may change only conditions"),
	)

	DescribeTable("keeps from a Node and its Events",
		func(identity func() harness.Identity, message string) {
			registerOwnNode()
			client := clientOf(identity())
			Expect(writeError(setLabel("team"), client)).To(beRefused(message))
			Expect(writeError(merge(`{"status":{"addresses":null}}`).viaStatus(), client)).To(beRefused(message))
			Expect(report(client, "Node", ownNode, harness.AgentName)).To(beRefused(message))
		},
		Entry("the token of a pod on another node", func() harness.Identity { return agentPodOn("other").token() }, "the agent of other may"),
		Entry("another node's certificate", func() harness.Identity { return certificateOf("other") }, "the agent of other may"),
		Entry("a certificate whose node's name starts the same", func() harness.Identity { return certificateOf("ow") }, "the agent of ow may"),
		Entry("a token bound to nothing", func() harness.Identity { return tokenOf(harness.AgentName, nil) }, "this credential is bound to no node"),
		Entry("the token of a pod that is not scheduled", func() harness.Identity { return agentPodOn("").token() }, "this credential is bound to no node"),
		Entry("another member of the agents' group",
			func() harness.Identity { return Must(suite.Cluster.User(ownNode, "yc-node-agents")) }, "this credential is bound to no node"),
		Entry("an agent's user that has its rights from elsewhere",
			func() harness.Identity { return Must(suite.Cluster.User("yc-node-agent:other", "system:masters")) }, "the agent of other may"),
	)

	It("does not let an agent with more rights than the chart's create or delete its Node", func(ctx context.Context) {
		nodes := clientOf(Must(suite.Cluster.User("yc-node-agent:"+ownNode, "system:masters"))).CoreV1().Nodes()
		registerOwnNode()
		Expect(nodes.Delete(ctx, ownNode, metav1.DeleteOptions{})).To(beRefused("an agent may not create or delete a Node"))
		suite.DeleteNode(ownNode)
		_, err := nodes.Create(ctx, harness.KubeletOptions{Name: ownNode}.Node(), metav1.CreateOptions{})
		Expect(err).To(beRefused("an agent may not create or delete a Node"))
	})

	It("lets an agent report on its own Node, in its own name only", func() {
		for credential, client := range agents {
			Expect(report(client, "Pod", ownNode, harness.AgentName)).To(beRefused("the agent of own may report only on its own Node"), credential)
			Expect(report(client, "Node", ownNode, harness.PrunerName)).To(beRefused("an agent may report only as yc-node-agent"), credential)
			Expect(report(client, "Node", ownNode, harness.AgentName)).To(Succeed(), credential)
			_, err := client.CoreV1().Events(metav1.NamespaceDefault).Create(context.Background(), &corev1.Event{
				ObjectMeta: metav1.ObjectMeta{GenerateName: "e."}, InvolvedObject: corev1.ObjectReference{Kind: "Node", Name: ownNode},
				Source: corev1.EventSource{Component: harness.AgentName}, ReportingController: harness.PrunerName,
			}, metav1.CreateOptions{})
			Expect(err).To(beRefused("an agent may report only as yc-node-agent"), credential)
		}
	})

	It("leaves the kubelet and the pruner alone", func() {
		registerOwnNode()
		kubelet := clientOf(Must(suite.Cluster.User("system:node:"+ownNode, "system:nodes")))
		Expect(writeError(edit("replace", "/status/conditions/0/status", `"False"`).viaStatus(), kubelet)).To(Succeed())
		Expect(writeError(addTaint(harness.ShutdownTaint), clientOf(prunerPodOn("other").token()))).To(Succeed())
	})

	It("takes an entry of allowedKeys as text, even where the schema is skipped", func() {
		chart := Must(suite.Cluster.TempDir())
		Expect(os.CopyFS(chart, os.DirFS(inRepository("deploy/chart/yc-node")))).To(Succeed())
		Expect(os.Remove(filepath.Join(chart, "values.schema.json"))).To(Succeed())
		values := suite.WriteFile("values.yaml", `allowedKeys: ['x" || true || key == "y', "x' || true || key == 'y", "x\\", "a\nb/", ".*/", quoted]`)
		output(helm("upgrade", "yc-node", chart, "--values", values))

		awaitOpen("quoted")
		refuses(setLabel(restricted), "an agent may not change the label", restricted)
	})
})

func report(client kubernetes.Interface, kind, name, source string) error {
	_, err := client.CoreV1().Events(metav1.NamespaceDefault).Create(context.Background(), &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{GenerateName: name + "."},
		InvolvedObject: corev1.ObjectReference{Kind: kind, Name: name},
		Source:         corev1.EventSource{Component: source},
	}, metav1.CreateOptions{})
	return err
}
