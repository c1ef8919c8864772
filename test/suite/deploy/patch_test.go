package deploy_test

import (
	"context"
	"fmt"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	gomegatypes "github.com/onsi/gomega/types"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/yc-node/yc-node/test/harness"
	. "github.com/yc-node/yc-node/test/suite/support"
)

// patch is a write to a Node.
type patch struct {
	kind        types.PatchType
	body        string
	subresource []string
}

func merge(format string, args ...any) patch {
	return patch{kind: types.MergePatchType, body: fmt.Sprintf(format, args...)}
}

func edit(operation, path, value string) patch {
	return patch{kind: types.JSONPatchType, body: fmt.Sprintf(`[{"op":%q,"path":%q,"value":%s}]`, operation, path, value)}
}

func setLabel(key string) patch      { return merge(`{"metadata":{"labels":{%q:"new"}}}`, key) }
func dropLabel(key string) patch     { return merge(`{"metadata":{"labels":{%q:null}}}`, key) }
func setAnnotation(key string) patch { return merge(`{"metadata":{"annotations":{%q:"new"}}}`, key) }

func addTaint(key string) patch {
	return edit("add", "/spec/taints/-", fmt.Sprintf(`{"key":%q,"effect":"NoExecute"}`, key))
}

func (p patch) viaStatus() patch {
	p.subresource = []string{"status"}
	return p
}

func (p patch) send(client kubernetes.Interface, node string, dryRun ...string) (*corev1.Node, error) {
	options := metav1.PatchOptions{DryRun: dryRun, FieldManager: "spec"}
	return client.CoreV1().Nodes().Patch(context.Background(), node, p.kind, []byte(p.body), options, p.subresource...)
}

func clientOf(identity harness.Identity) kubernetes.Interface {
	GinkgoHelper()
	return Must(kubernetes.NewForConfig(suite.Cluster.Config(identity)))
}

// certificateOf has only the rights that the chart gives.
func certificateOf(node string) harness.Identity {
	GinkgoHelper()
	return Must(suite.Cluster.User("yc-node-agent:"+node, "yc-node-agents"))
}

// beRefused matches a refusal by the policy, not by RBAC or validation.
func beRefused(message ...string) gomegatypes.GomegaMatcher {
	return And(
		MatchError(apierrors.IsForbidden, "IsForbidden"),
		MatchError(ContainSubstring("denied request: "+strings.Join(message, " "))),
	)
}

// awaitVerdict waits until the API server, which loads a policy a moment after
// storing it, judges an agent's patch of its own Node as expected.
func awaitVerdict(p patch, verdict gomegatypes.GomegaMatcher, taints ...corev1.Taint) {
	GinkgoHelper()
	const name = "probe"
	suite.StartKubelet(harness.KubeletOptions{Name: name, Untainted: true, NoLease: true, Silent: true, Taints: taints})
	defer suite.DeleteNode(name)
	client := clientOf(certificateOf(name))
	Eventually(func() error {
		_, err := p.send(client, name, metav1.DryRunAll)
		return err
	}).Should(verdict)
}

func awaitPolicy() {
	GinkgoHelper()
	awaitVerdict(merge(`{"spec":{"unschedulable":true}}`), beRefused())
}

// awaitOpen waits for a policy that lets an agent remove a taint with this key,
// which every allowed key does.
func awaitOpen(key string) {
	GinkgoHelper()
	awaitVerdict(merge(`{"spec":{"taints":null}}`), Succeed(), corev1.Taint{Key: key, Effect: corev1.TaintEffectNoSchedule})
}
