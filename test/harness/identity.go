package harness

import (
	"bytes"
	"context"
	"fmt"
	"os/exec"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

const adminUser = "harness:admin"

// Identity is a credential for the API server: a token, or a PEM certificate and key.
type Identity struct {
	Token     string
	Cert, Key []byte
}

// User signs a certificate for a user, who has only the rights that RBAC gives.
func (c *Cluster) User(name string, groups ...string) (Identity, error) {
	return c.UserUntil(time.Time{}, name, groups...)
}

// UserUntil is User with a certificate that ends at a given time.
func (c *Cluster) UserUntil(expiry time.Time, name string, groups ...string) (Identity, error) {
	pair, err := c.ca.issueClient(name, groups, expiry)
	return Identity{Cert: pair.certPEM, Key: pair.keyPEM}, err
}

// Config is for a client that acts as the identity, with no rate limit.
func (c *Cluster) Config(identity Identity) *rest.Config {
	return &rest.Config{
		Host:            c.URL,
		BearerToken:     identity.Token,
		TLSClientConfig: rest.TLSClientConfig{CAData: c.ca.certPEM, CertData: identity.Cert, KeyData: identity.Key},
		ContentConfig:   rest.ContentConfig{ContentType: runtime.ContentTypeProtobuf},
		UserAgent:       "harness",
		QPS:             -1,
		WarningHandler:  rest.NoWarnings{},
	}
}

// Kubeconfig writes a new kubeconfig for the identity, and returns its path.
func (c *Cluster) Kubeconfig(identity Identity) (string, error) {
	return c.kubeconfig(c.URL, identity)
}

func (c *Cluster) kubeconfig(server string, identity Identity) (string, error) {
	const name = "harness"
	content, err := clientcmd.Write(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{name: {Server: server, CertificateAuthorityData: c.ca.certPEM}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: {Token: identity.Token, ClientCertificateData: identity.Cert, ClientKeyData: identity.Key}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}},
		CurrentContext: name,
	})
	if err != nil {
		return "", fmt.Errorf("encoding a kubeconfig: %w", err)
	}
	return c.WriteFile("kubeconfig", content)
}

// Kubectl runs the real kubectl as the admin, unless args have a --kubeconfig,
// and returns its stdout. An error holds its stderr.
func (c *Cluster) Kubectl(ctx context.Context, stdin string, args ...string) (string, error) {
	path, err := c.tool(ctx, "kubectl")
	if err != nil {
		return "", err
	}
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, path, args...)
	cmd.Env = []string{"HOME=" + c.scratch.path, "KUBECONFIG=" + c.AdminKubeconfig}
	cmd.Stdin, cmd.Stderr = strings.NewReader(stdin), &stderr
	stdout, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("kubectl %s: %w: %s", strings.Join(args, " "), err, &stderr)
	}
	return string(stdout), err
}
