package kube

import (
	"fmt"
	"time"

	"k8s.io/client-go/util/cert"

	"github.com/yc-node/yc-node/internal/textfile"
)

// certificateNotice is how long before its end a certificate gets a Warning.
const certificateNotice = 30 * 24 * time.Hour

// CertificateExpiry returns when the client certificate in force ends. ok is false
// for any other kind of credential.
func (c *Client) CertificateExpiry() (expiry time.Time, ok bool) {
	tls := c.connection.route.Load().tls
	text := string(tls.CertData)
	if tls.CertFile != "" {
		// The file can be renewed at any time. If it cannot be read, requests say so.
		text, _ = textfile.Read(tls.CertFile)
	}
	chain, err := cert.ParseCertsPEM([]byte(text))
	if err != nil {
		return time.Time{}, false
	}
	return chain[0].NotAfter, true
}

// CertificateWarning words a client certificate that ends within a month, or returns "".
func (c *Client) CertificateWarning() string {
	expiry, ok := c.CertificateExpiry()
	if !ok || time.Until(expiry) > certificateNotice {
		return ""
	}
	return fmt.Sprintf("The client certificate in the kubeconfig is valid only until %s, and the API server refuses it after that. "+
		"Issue a new kubeconfig with yc-node-kubeconfig, and put it in place of the old one. No restart is needed.", expiry.UTC().Format(time.RFC3339))
}
