package harness

import (
	"cmp"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"time"
)

type keyPair struct {
	certificate     *x509.Certificate
	key             *ecdsa.PrivateKey
	certPEM, keyPEM []byte
}

func newAuthority() (keyPair, error) {
	return newKeyPair(nil, &x509.Certificate{
		Subject:               pkix.Name{CommonName: "yc-node test CA"},
		IsCA:                  true,
		BasicConstraintsValid: true,
		KeyUsage:              x509.KeyUsageCertSign,
	})
}

// issueServer signs for loopback, and for another IP address unless that is empty.
func (ca *keyPair) issueServer(otherAddress string) (keyPair, error) {
	addresses := []net.IP{net.IPv4(127, 0, 0, 1)}
	if otherAddress != "" {
		addresses = append(addresses, net.ParseIP(otherAddress))
	}
	return newKeyPair(ca, &x509.Certificate{
		Subject:     pkix.Name{CommonName: "localhost"},
		DNSNames:    []string{"localhost"},
		IPAddresses: addresses,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	})
}

func (ca *keyPair) issueClient(user string, groups []string, notAfter time.Time) (keyPair, error) {
	return newKeyPair(ca, &x509.Certificate{
		NotAfter:    notAfter,
		Subject:     pkix.Name{CommonName: user, Organization: groups},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	})
}

// newKeyPair signs the template with the issuer, or with the new key if there is none.
func newKeyPair(issuer *keyPair, template *x509.Certificate) (keyPair, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return keyPair{}, fmt.Errorf("generating a key: %w", err)
	}
	keyDER, err := x509.MarshalECPrivateKey(key)
	if err != nil {
		return keyPair{}, fmt.Errorf("encoding a key: %w", err)
	}
	if issuer == nil {
		issuer = &keyPair{certificate: template, key: key}
	}
	template.NotBefore = time.Now().Add(-time.Hour)
	template.NotAfter = cmp.Or(template.NotAfter, time.Now().AddDate(10, 0, 0))
	template.KeyUsage |= x509.KeyUsageDigitalSignature
	der, err := x509.CreateCertificate(rand.Reader, template, issuer.certificate, &key.PublicKey, issuer.key)
	if err != nil {
		return keyPair{}, fmt.Errorf("signing a certificate for %s: %w", template.Subject, err)
	}
	certificate, err := x509.ParseCertificate(der)
	return keyPair{
		certificate: certificate,
		key:         key,
		certPEM:     pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}),
		keyPEM:      pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: keyDER}),
	}, err
}
