package cluster

import (
	"context"
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
)

// WatchServices caches every Service, until ctx ends.
func (c *Cluster) WatchServices(ctx context.Context) *Watched[corev1.Service] {
	return watch[corev1.Service](ctx, "Services", c.watches.CoreV1().RESTClient(), "services", fields.Everything(), &corev1.Service{})
}

// Services lists every Service past the cache.
func (c *Cluster) Services(ctx context.Context) ([]*corev1.Service, error) {
	list, err := c.api.CoreV1().Services(metav1.NamespaceAll).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("listing Services: %w", err)
	}
	services := make([]*corev1.Service, len(list.Items))
	for i := range list.Items {
		services[i] = &list.Items[i]
	}
	return services, nil
}

// PatchService gives a Service the finalizers and the address of a changed copy, unless
// it has changed since it was read. The status subresource takes both, and nothing of the spec.
func (c *Cluster) PatchService(ctx context.Context, service *corev1.Service) error {
	patch, err := json.Marshal(map[string]any{
		"metadata": map[string]any{"uid": service.UID, "resourceVersion": service.ResourceVersion, "finalizers": service.Finalizers},
		"status":   map[string]any{"loadBalancer": map[string]any{"ingress": service.Status.LoadBalancer.Ingress}},
	})
	if err != nil {
		return err
	}
	return c.fence(ctx, func(ctx context.Context) error {
		_, err := c.api.CoreV1().Services(service.Namespace).Patch(ctx, service.Name, types.MergePatchType, patch, metav1.PatchOptions{}, "status")
		return err
	})
}
