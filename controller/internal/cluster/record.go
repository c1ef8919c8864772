package cluster

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/yc-node/yc-node/internal/kube"
)

const (
	// RecordName is the ConfigMap that has the reboot queue's record, under recordKey.
	RecordName = "yc-node-reboots"
	recordKey  = "record.json"
)

// LoadRecord returns the record's text and its version. Both are empty if there is none.
func (c *Cluster) LoadRecord(ctx context.Context) (text, version string, err error) {
	stored, err := c.api.CoreV1().ConfigMaps(c.namespace).Get(ctx, RecordName, metav1.GetOptions{})
	if kube.IsGone(err) {
		return "", "", nil
	}
	if err != nil {
		return "", "", err
	}
	return stored.Data[recordKey], stored.ResourceVersion, nil
}

// SaveRecord replaces the record if it still has the given version, and returns the new one.
func (c *Cluster) SaveRecord(ctx context.Context, text, version string) (string, error) {
	stored := &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: RecordName, ResourceVersion: version},
		Data:       map[string]string{recordKey: text},
	}
	configMaps := c.api.CoreV1().ConfigMaps(c.namespace)
	err := c.fence(ctx, func(ctx context.Context) (err error) {
		if version == "" {
			stored, err = configMaps.Create(ctx, stored, metav1.CreateOptions{})
		} else {
			stored, err = configMaps.Update(ctx, stored, metav1.UpdateOptions{})
		}
		return err
	})
	if err != nil {
		return "", err
	}
	return stored.ResourceVersion, nil
}
