package daemon

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/yc-node/yc-node/internal/kube"
	"github.com/yc-node/yc-node/internal/reason"
)

// watchCertificate warns of a client certificate that ends soon, until ctx ends.
// A standby needs that as much as the leader does.
func (d Daemon) watchCertificate(ctx context.Context) {
	wait.UntilWithContext(ctx, func(context.Context) {
		var warnings []reason.Notice
		if message := d.Client.CertificateWarning(); message != "" {
			warnings = append(warnings, reason.Notice{Reason: reason.CertificateExpiring, Message: message})
		}
		d.Reporter.Standing("certificate", warnings)
	}, time.Minute)
}

// certificateCollector has a series only while the credential is a certificate.
type certificateCollector struct {
	client *kube.Client
	expiry *prometheus.Desc
}

func newCertificateCollector(client *kube.Client) certificateCollector {
	return certificateCollector{client, prometheus.NewDesc(
		"client_certificate_expiry_timestamp_seconds", "When the kubeconfig's client certificate ends, if it has one.", nil, nil)}
}

func (c certificateCollector) Describe(descriptions chan<- *prometheus.Desc) {
	descriptions <- c.expiry
}

func (c certificateCollector) Collect(metrics chan<- prometheus.Metric) {
	if expiry, ok := c.client.CertificateExpiry(); ok {
		metrics <- prometheus.MustNewConstMetric(c.expiry, prometheus.GaugeValue, float64(expiry.Unix()))
	}
}
