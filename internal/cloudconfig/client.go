package cloudconfig

import (
	"fmt"
	"log/slog"
	"os"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/yc-node/yc-node/pkg/inventory"
)

// CountCalls has the clients that are made from c count their calls.
func (c *Config) CountCalls(metrics prometheus.Registerer) {
	calls := promauto.With(metrics).NewCounterVec(prometheus.CounterOpts{
		Name: "cloud_calls_total", Help: "Calls to the cloud's API, by method and gRPC code.",
	}, []string{"method", "code"})
	calls.WithLabelValues("List", "OK")
	c.OnCall = func(method, code string) { calls.WithLabelValues(method, code).Inc() }
}

// LogCredential says which credential is in use, and what is wrong with it.
func (c Config) LogCredential(log *slog.Logger, credential inventory.Credential) {
	log.Info("using " + credential.String())
	if advice := c.credentialAdvice(credential); advice != "" {
		log.Warn(advice)
	}
}

func (c Config) credentialAdvice(credential inventory.Credential) string {
	switch {
	case credential.Kind == inventory.OAuthToken:
		return "OAuth tokens are deprecated; use a service account"
	case credential.Kind == inventory.IAMToken:
		return "an IAM token expires within 12 hours, and cannot be renewed from here; use a service account"
	case credential.Kind == inventory.VMServiceAccount && c.Credentials.Dir != "":
		return fmt.Sprintf("the Secret in --credentials-dir has no credential under a known key, so the VM's service account is used: it has %.300q; "+
			"put a key under service-account-json, serviceAccountJSON or sa-key.json, or a token under access-token", c.secretKeys())
	}
	return ""
}

// secretKeys returns the names in the mounted Secret, less the kubelet's own, which start with "..".
func (c Config) secretKeys() string {
	entries, _ := os.ReadDir(c.Credentials.Dir) // Finding the credential has reported any failure.
	var names []string
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), "..") {
			names = append(names, entry.Name())
		}
	}
	return strings.Join(names, ", ")
}
