package harness_test

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/yc-node/yc-node/test/harness"
	. "github.com/yc-node/yc-node/test/suite/support"
)

var _ = Describe("The control plane", func() {
	It("holds an agent to its rights, and records what it tried", func(ctx context.Context) {
		suite.AddWorker("worker")
		nodes := kubernetes.NewForConfigOrDie(suite.Cluster.Config(Must(suite.Cluster.AgentIdentity("worker")))).CoreV1().Nodes()

		stream := Must(nodes.Watch(ctx, metav1.ListOptions{}))
		Expect(nodes.Delete(ctx, "worker", metav1.DeleteOptions{})).To(MatchError(apierrors.IsForbidden, "IsForbidden"))

		Eventually(suite.Requests(harness.RequestFilter{WritesOnly: true})).Should(ConsistOf(And(
			HaveField("User", "yc-node-agent:worker"), HaveField("Verb", "delete"), HaveField("Resource", "nodes"), HaveField("Code", 403),
		)))
		Eventually(suite.Requests(harness.RequestFilter{OpenOnly: true})).Should(HaveLen(1))
		stream.Stop()
		Eventually(suite.Requests(harness.RequestFilter{Verb: "watch"})).Should(ConsistOf(HaveField("Open", false)))
	})

	It("accepts a client certificate that the real controller manager signed", func(ctx context.Context) {
		suite.StartControllerManager([]string{"csrsigning"})
		_, key, err := ed25519.GenerateKey(rand.Reader)
		Expect(err).NotTo(HaveOccurred())
		request := Must(x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{Subject: pkix.Name{CommonName: "newcomer"}}, key))
		requests := suite.Cluster.Client.CertificatesV1().CertificateSigningRequests()
		Must(requests.Create(ctx, &certificatesv1.CertificateSigningRequest{
			ObjectMeta: metav1.ObjectMeta{Name: "newcomer"},
			Spec: certificatesv1.CertificateSigningRequestSpec{
				Request:    pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE REQUEST", Bytes: request}),
				SignerName: certificatesv1.KubeAPIServerClientSignerName,
				Usages:     []certificatesv1.KeyUsage{certificatesv1.UsageClientAuth},
			},
		}, metav1.CreateOptions{}))

		suite.Kubectl("certificate", "approve", "newcomer")

		identity := harness.Identity{Key: pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: Must(x509.MarshalPKCS8PrivateKey(key))})}
		Eventually(func() []byte {
			identity.Cert = Must(requests.Get(ctx, "newcomer", metav1.GetOptions{})).Status.Certificate
			return identity.Cert
		}).ShouldNot(BeEmpty())
		Expect(suite.Kubectl("--kubeconfig", Must(suite.Cluster.Kubeconfig(identity)), "auth", "whoami")).To(ContainSubstring("newcomer"))
	})

	It("can be cleaned of a Node that a finalizer holds", func(ctx context.Context) {
		suite.StartKubelet(harness.KubeletOptions{Name: "worker", Customize: func(node *corev1.Node) { node.Finalizers = []string{"example.com/hold"} }})
		Expect(suite.Cluster.Clean(ctx)).To(Succeed())
		Expect(suite.NodeNames()()).To(BeEmpty())
	})
})

var _ = Describe("A simulated kubelet", func() {
	renewTime := func() time.Time {
		leases := suite.Cluster.Client.CoordinationV1().Leases(corev1.NamespaceNodeLease)
		return Must(leases.Get(context.Background(), "worker", metav1.GetOptions{})).Spec.RenewTime.Time
	}

	It("renews its Lease only while it runs", func() {
		_, kubelet := suite.AddWorker("worker")
		Eventually(renewTime).Should(BeTemporally(">", renewTime()))

		kubelet.Stop()
		last := renewTime()
		Consistently(renewTime, 3*harness.DefaultLeasePeriod).Should(BeTemporally("==", last))

		kubelet.Resume()
		Eventually(renewTime).Should(BeTemporally(">", last))
	})

	It("adopts a Node without changing its UID or tainting it", func() {
		options := harness.InitializedOn(suite.AddVM("worker"))
		options.NotReady, options.Silent = true, true
		suite.StartKubelet(options)
		old := Must(suite.Node("worker")())
		Expect(old).To(HaveCondition(corev1.NodeReady, corev1.ConditionUnknown))

		suite.StartKubelet(harness.KubeletOptions{Name: "worker"})

		Expect(suite.Node("worker")()).To(And(HaveField("UID", old.UID), HaveCondition(corev1.NodeReady, corev1.ConditionTrue), BeInitialized()))
	})

	It("can undo the addresses that others write", func() {
		suite.StartKubelet(harness.KubeletOptions{
			Name: "worker", RewriteAddresses: true, Addresses: []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: "10.0.0.1"}},
		})
		suite.UpdateNodeStatus("worker", func(node *corev1.Node) { node.Status.Addresses = nil })
		Eventually(suite.Node("worker")).Should(HaveAddresses("InternalIP=10.0.0.1"))
	})
})
