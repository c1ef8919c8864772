package loop

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/yc-node/yc-node/pruner/internal/verdict"
)

// DryRun is a Writer that writes nothing.
type DryRun struct{}

// Delete implements Writer.
func (DryRun) Delete(context.Context, *verdict.Node) error { return nil }

// SetTaints implements Writer.
func (DryRun) SetTaints(context.Context, *verdict.Node, []corev1.Taint) error { return nil }

// SetLabels implements Writer.
func (DryRun) SetLabels(context.Context, *verdict.Node, map[string]string) error { return nil }
