package certificates

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"strings"
	"testing"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/yc-node/yc-node/controller/internal/cloud"
	"github.com/yc-node/yc-node/controller/internal/fleet"
	"github.com/yc-node/yc-node/pkg/inventory"
)

func TestRules(t *testing.T) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		t.Fatal(err)
	}
	type story struct {
		template x509.CertificateRequest
		spec     certificatesv1.CertificateSigningRequestSpec
		vm       *cloud.VM
		node     *corev1.Node
		spoil    func(der []byte) []byte
	}
	ip := func(text string) func(*story) {
		return func(s *story) { s.template.IPAddresses = append(s.template.IPAddresses, net.ParseIP(text)) }
	}
	name := func(text string) func(*story) {
		return func(s *story) { s.template.DNSNames = append(s.template.DNSNames, text) }
	}
	hostname := func(fqdn string) func(*story) {
		return func(s *story) { s.vm.FQDN = fqdn; name(fqdn)(s) }
	}
	for _, test := range []struct {
		change func(*story)
		// want is part of the reason for leaving it pending.
		want string
	}{
		{func(*story) {}, ""},
		{ip("203.0.113.1"), ""},
		{ip("192.168.0.9"), ""},
		{name("Host.ru-central1.internal"), ""},
		{name("host"), ""},
		{ip("10.0.0.10"), "another VM, id10"},
		{ip("192.168.0.10"), "another VM, id10"},
		{ip("10.96.0.1"), "--certificate-ip-ranges"},
		{name("node-10"), "not the Node's name"},
		{name("*.ru-central1.internal"), "not the Node's name"},
		{hostname("kubernetes.default.svc.cluster.local"), "the API server's"},
		{hostname("api.example.com"), "the API server's"},
		{func(s *story) { s.node.Spec.ProviderID = "yandex://id10" }, "not tied"},
		{func(s *story) { s.spec.Username = "system:node:node-10" }, "its subject"},
		{func(s *story) { s.spec.Username = "admin" }, "not a kubelet"},
		{func(s *story) { s.spec.Groups = nil }, "not a kubelet"},
		{func(s *story) { s.template.Subject.Organization = []string{"system:nodes", "system:masters"} }, "its subject"},
		{func(s *story) { s.template.Subject.OrganizationalUnit = []string{"x"} }, "its subject"},
		{func(s *story) { s.spec.Usages = append(s.spec.Usages, certificatesv1.UsageClientAuth) }, "usages"},
		{func(s *story) { s.spec.Usages = s.spec.Usages[:1] }, "usages"},
		{func(s *story) { s.spec.SignerName = certificatesv1.KubeAPIServerClientSignerName }, "another signer"},
		{func(s *story) { s.template.EmailAddresses = []string{"a@example.com"} }, "email or URI"},
		{func(s *story) { s.template.URIs = []*url.URL{{Scheme: "spiffe", Host: "a"}} }, "email or URI"},
		{func(s *story) { s.template.DNSNames, s.template.IPAddresses = nil, nil }, "no DNS name"},
		{func(s *story) { s.spoil = func(der []byte) []byte { der[len(der)-1]++; return der } }, "signature"},
		{func(s *story) { s.spoil = func(der []byte) []byte { return der[:20] } }, "valid certificate request"},
		{func(s *story) { s.spec.Request = []byte("text") }, "in PEM"},
	} {
		vmWith := func(vm inventory.VM, a, b string) cloud.VM {
			return cloud.VM{VM: vm.WithAddresses(netip.MustParseAddr(a), netip.MustParseAddr(b))}
		}
		vms := []cloud.VM{
			vmWith(inventory.VM{ID: "id1", Name: "node-1", FQDN: "host.ru-central1.internal", FolderID: "a"}, "10.0.0.1", "203.0.113.1"),
			vmWith(inventory.VM{ID: "id10", Name: "node-10", FolderID: "a"}, "10.0.0.10", "192.168.0.10"),
		}
		s := &story{
			template: x509.CertificateRequest{
				Subject:  pkix.Name{CommonName: "system:node:node-1", Organization: []string{"system:nodes"}},
				DNSNames: []string{"node-1"}, IPAddresses: []net.IP{net.ParseIP("10.0.0.1")},
			},
			spec: certificatesv1.CertificateSigningRequestSpec{
				Username: "system:node:node-1", Groups: []string{"system:nodes"}, SignerName: certificatesv1.KubeletServingSignerName,
				Usages: []certificatesv1.KeyUsage{certificatesv1.UsageDigitalSignature, certificatesv1.UsageServerAuth},
			},
			vm: &vms[0], node: &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "node-1"}, Spec: corev1.NodeSpec{ProviderID: "yandex://id1"}},
			spoil: func(der []byte) []byte { return der },
		}
		test.change(s)
		der, err := x509.CreateCertificateRequest(rand.Reader, &s.template, key)
		if err != nil {
			t.Fatal(err)
		}
		if s.spec.Request == nil {
			s.spec.Request = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE REQUEST", Bytes: s.spoil(der)})
		}
		nodes := []*corev1.Node{s.node}
		view := fleet.NewView(fleet.NewInventory([]cloud.Folder{{ID: "a", VMs: vms}}, nodes, fleet.Options{}, time.Time{}), nodes)
		rules := Rules{AllowedRanges: []netip.Prefix{netip.MustParsePrefix("192.168.0.0/24")}, APIServerNames: []string{"api.example.com"}}

		claim, err := parse(&certificatesv1.CertificateSigningRequest{Spec: s.spec})
		if err == nil {
			err = rules.check(claim, s.node, view.ByID(view.VMID(s.node)), view)
		}
		if (err == nil) != (test.want == "") || !strings.Contains(fmt.Sprint(err), test.want) {
			t.Errorf("got %v, want %q", err, test.want)
		}
	}
}
