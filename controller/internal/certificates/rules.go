// Package certificates approves kubelets' serving certificates, once the cloud has
// confirmed every name and address in them.
package certificates

import (
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/yc-node/yc-node/controller/internal/cloud"
	"github.com/yc-node/yc-node/controller/internal/fleet"
)

const nodeUserPrefix = "system:node:"

// Rules are the operator's settings.
type Rules struct {
	// AllowedRanges may hold addresses that are not the VM's, such as WireGuard's.
	AllowedRanges []netip.Prefix
	// APIServerNames are further DNS names of the API server.
	APIServerNames []string
}

// claim is what a well-formed request asks for.
type claim struct {
	node      string
	addresses []netip.Addr
	names     []string
}

// parse is rule 1: a kubelet asks for a server's certificate in its own name.
func parse(request *certificatesv1.CertificateSigningRequest) (claim, error) {
	spec := request.Spec
	node, isNode := strings.CutPrefix(spec.Username, nodeUserPrefix)
	if !isNode || !slices.Contains(spec.Groups, "system:nodes") {
		return claim{}, fmt.Errorf("its requester %.100q is not a kubelet", spec.Username)
	}
	c := claim{node: node}
	block, _ := pem.Decode(spec.Request)
	if block == nil || block.Type != "CERTIFICATE REQUEST" {
		return c, errors.New("it is not a certificate request in PEM")
	}
	parsed, err := x509.ParseCertificateRequest(block.Bytes)
	if err != nil {
		return c, errors.New("its PEM does not hold a valid certificate request")
	}
	subject := parsed.Subject
	switch {
	case spec.SignerName != certificatesv1.KubeletServingSignerName:
		return c, errors.New("it is for another signer")
	case parsed.CheckSignature() != nil:
		return c, errors.New("its signature is not valid")
	case subject.CommonName != spec.Username, !slices.Equal(subject.Organization, []string{"system:nodes"}), len(subject.Names) != 2:
		return c, fmt.Errorf("its subject %.200q is not exactly CN=%s,O=system:nodes", subject, spec.Username)
	case !areServerUsages(spec.Usages):
		return c, fmt.Errorf("its usages %q are not a server's", spec.Usages)
	case len(parsed.EmailAddresses)+len(parsed.URIs) > 0:
		return c, errors.New("it has an email or URI name")
	case len(parsed.DNSNames)+len(parsed.IPAddresses) == 0:
		return c, errors.New("it has no DNS name and no address")
	}
	c.names = parsed.DNSNames
	for _, ip := range parsed.IPAddresses {
		address, _ := netip.AddrFromSlice(ip) // The parser has checked its length.
		c.addresses = append(c.addresses, address.Unmap())
	}
	return c, nil
}

func areServerUsages(usages []certificatesv1.KeyUsage) bool {
	allowed := []certificatesv1.KeyUsage{certificatesv1.UsageServerAuth, certificatesv1.UsageDigitalSignature, certificatesv1.UsageKeyEncipherment}
	hasOther := slices.ContainsFunc(usages, func(usage certificatesv1.KeyUsage) bool { return !slices.Contains(allowed, usage) })
	return slices.Contains(usages, certificatesv1.UsageServerAuth) && !hasOther
}

// check is rule 2: the Node is tied to the VM, and each address and name is that
// VM's. What the Node says of its own addresses is no evidence, and is not read.
func (r Rules) check(c claim, node *corev1.Node, vm *cloud.VM, view *fleet.View) error {
	if err := view.CheckTie(node, vm); err != nil {
		return notTied(err)
	}
	for _, address := range c.addresses {
		if slices.Contains(vm.Addresses(), address) {
			continue
		}
		if other := view.WithAddress(address); other != nil && other.ID != vm.ID {
			return fmt.Errorf("the address %s is that of another VM, %s", address, other.ID)
		}
		if !slices.ContainsFunc(r.AllowedRanges, func(allowed netip.Prefix) bool { return allowed.Contains(address) }) {
			return fmt.Errorf("the address %s is not one of the VM %s. If it is one that the cloud does not know, such as WireGuard's, add its range to --certificate-ip-ranges", address, vm.ID)
		}
	}
	fqdn := strings.ToLower(strings.TrimSuffix(vm.FQDN, "."))
	firstLabel, _, _ := strings.Cut(fqdn, ".")
	for _, name := range c.names {
		name = strings.ToLower(name)
		if r.isAPIServerName(name) {
			return fmt.Errorf("the name %.100q is the API server's", name)
		}
		if name == "" || !slices.Contains([]string{node.Name, fqdn, firstLabel}, name) {
			return fmt.Errorf("the name %.100q is not the Node's name, or the FQDN or hostname of the VM %s", name, vm.ID)
		}
	}
	return nil
}

// isAPIServerName guards against a VM that is named to pass for the API server,
// whose certificate has the same issuer.
func (r Rules) isAPIServerName(name string) bool {
	return slices.Contains([]string{"kubernetes", "kubernetes.default", "localhost"}, name) ||
		strings.HasPrefix(name+".", "kubernetes.default.svc.") || slices.Contains(r.APIServerNames, name)
}

func notTied(err error) error { return fmt.Errorf("its Node is not tied to a VM: %w", err) }

func isPending(request *certificatesv1.CertificateSigningRequest) bool {
	return len(request.Status.Conditions) == 0 && len(request.Status.Certificate) == 0
}
