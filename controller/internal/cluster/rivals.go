package cluster

import (
	"context"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/yc-node/yc-node/internal/kube"
)

// CCMLease is the Lease in kube-system that a cloud controller manager leads by.
const CCMLease = "cloud-controller-manager"

// OtherCCM returns who holds CCMLease, or "" if nobody has renewed it for a minute.
func (c *Cluster) OtherCCM(ctx context.Context) (string, error) {
	lease, err := c.client.Lease(ctx, metav1.NamespaceSystem, CCMLease)
	if kube.IsGone(err) {
		return "", nil
	}
	if err != nil {
		return "", fmt.Errorf("reading the Lease %s: %w", CCMLease, err)
	}
	if lease.Spec.RenewTime == nil || time.Since(lease.Spec.RenewTime.Time) > time.Minute {
		return "", nil
	}
	return ptr.Deref(lease.Spec.HolderIdentity, ""), nil
}

// ServiceLB returns the name of one of the DaemonSets that k3s's ServiceLB makes, or "".
func (c *Cluster) ServiceLB(ctx context.Context) (string, error) {
	list, err := c.api.AppsV1().DaemonSets(metav1.NamespaceSystem).List(ctx, metav1.ListOptions{LabelSelector: "svccontroller.k3s.cattle.io/svcname"})
	if err != nil {
		return "", fmt.Errorf("listing DaemonSets: %w", err)
	}
	if len(list.Items) == 0 {
		return "", nil
	}
	return list.Items[0].Name, nil
}
