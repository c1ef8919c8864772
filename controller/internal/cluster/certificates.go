package cluster

import (
	"context"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
)

// WatchServingRequests caches the requests for kubelets' serving certificates, until ctx ends.
func (c *Cluster) WatchServingRequests(ctx context.Context) *Watched[certificatesv1.CertificateSigningRequest] {
	return watch[certificatesv1.CertificateSigningRequest](ctx, "certificate signing requests", c.watches.CertificatesV1().RESTClient(), "certificatesigningrequests",
		fields.OneTermEqualSelector("spec.signerName", certificatesv1.KubeletServingSignerName), &certificatesv1.CertificateSigningRequest{})
}

// Approve approves a request, unless it has changed since it was read.
func (c *Cluster) Approve(ctx context.Context, request *certificatesv1.CertificateSigningRequest, message string) error {
	approved := request.DeepCopy()
	approved.Status.Conditions = append(approved.Status.Conditions, certificatesv1.CertificateSigningRequestCondition{
		Type: certificatesv1.CertificateApproved, Status: corev1.ConditionTrue, Reason: "VerifiedByCloud", Message: message,
	})
	return c.fence(ctx, func(ctx context.Context) error {
		_, err := c.api.CertificatesV1().CertificateSigningRequests().UpdateApproval(ctx, approved.Name, approved, metav1.UpdateOptions{})
		return err
	})
}
