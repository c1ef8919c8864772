package cluster

import (
	"context"
	"errors"
	"fmt"
	"maps"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Precondition is something that a write must not take from a cache, as a plain value.
type Precondition interface {
	Check(ctx context.Context, c *Cluster) error
}

// ServiceUnchanged holds while a Service asks for what it did when it was read.
type ServiceUnchanged struct{ Service *corev1.Service }

// Check implements Precondition.
func (p ServiceUnchanged) Check(ctx context.Context, c *Cluster) error {
	read := p.Service
	current, err := c.api.CoreV1().Services(read.Namespace).Get(ctx, read.Name, metav1.GetOptions{})
	if err != nil {
		return fmt.Errorf("reading the Service again: %w", err)
	}
	c.Services.remember(current)
	isSame := current.UID == read.UID && current.DeletionTimestamp == nil && equality.Semantic.DeepEqual(current.Spec, read.Spec) &&
		maps.Equal(current.Annotations, read.Annotations) && maps.Equal(current.Labels, read.Labels)
	if !isSame {
		return apierrors.NewConflict(corev1.Resource("services"), read.Name, errors.New("it has changed since it was read"))
	}
	return nil
}
