package support

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"net"

	. "github.com/onsi/ginkgo/v2"
	certificatesv1 "k8s.io/api/certificates/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/util/cert"
)

// KubeletClient acts as a Node's kubelet.
func (s *Suite) KubeletClient(node string) kubernetes.Interface {
	GinkgoHelper()
	return Must(kubernetes.NewForConfig(s.Cluster.Config(Must(s.Cluster.User("system:node:"+node, "system:nodes")))))
}

// ServingTemplate is what a Node's kubelet asks for, to serve under a name and an address.
func ServingTemplate(node, name, ip string) *x509.CertificateRequest {
	return &x509.CertificateRequest{
		Subject:  pkix.Name{CommonName: "system:node:" + node, Organization: []string{"system:nodes"}},
		DNSNames: []string{name}, IPAddresses: []net.IP{net.ParseIP(ip)},
	}
}

// RequestCertificate asks for a serving certificate as a Node's kubelet, and returns the request's name.
func (s *Suite) RequestCertificate(node, name, ip string) string {
	GinkgoHelper()
	key := Must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	return Must(s.KubeletClient(node).CertificatesV1().CertificateSigningRequests().Create(context.Background(), &certificatesv1.CertificateSigningRequest{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "csr-"},
		Spec: certificatesv1.CertificateSigningRequestSpec{
			Request: Must(cert.MakeCSRFromTemplate(key, ServingTemplate(node, name, ip))), SignerName: certificatesv1.KubeletServingSignerName,
			Usages: []certificatesv1.KeyUsage{certificatesv1.UsageDigitalSignature, certificatesv1.UsageServerAuth},
		},
	}, metav1.CreateOptions{})).Name
}

// CertificateConditions probes the types of a request's conditions.
func (s *Suite) CertificateConditions(name string) func() string {
	return func() string { return s.Kubectl("get", "csr", name, "-o=jsonpath={.status.conditions[*].type}") }
}
