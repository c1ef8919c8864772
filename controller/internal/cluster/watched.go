package cluster

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"

	"github.com/yc-node/yc-node/controller/internal/control"
)

// Watched is a cache of the objects of one kind.
type Watched[T any] struct {
	informer cache.SharedInformer
	news     chan struct{}
	what     string
	lastErr  atomic.Pointer[error]
}

// watch starts a cache that lasts until ctx ends.
func watch[T any](ctx context.Context, what string, client cache.Getter, resource string, selector fields.Selector, example runtime.Object) *Watched[T] {
	w := &Watched[T]{news: make(chan struct{}, 1), what: what}
	source := cache.NewListWatchFromClient(client, resource, "", selector)
	w.informer = cache.NewSharedIndexInformerWithOptions(source, example, cache.SharedIndexInformerOptions{ObjectDescription: what})
	// None of these can fail before the informer runs.
	_ = w.informer.SetTransform(func(object any) (any, error) {
		if accessor, ok := object.(metav1.Object); ok {
			accessor.SetManagedFields(nil)
		}
		return object, nil
	})
	_ = w.informer.SetWatchErrorHandler(func(_ *cache.Reflector, err error) { w.lastErr.Store(&err) })
	_, _ = w.informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(any) { control.Signal(w.news) },
		UpdateFunc: func(_, _ any) { control.Signal(w.news) },
		DeleteFunc: func(any) { control.Signal(w.news) },
	})
	go w.informer.RunWithContext(ctx)
	return w
}

// News signals each change.
func (w *Watched[T]) News() <-chan struct{} { return w.news }

// All returns the objects, which must not be changed. It waits for the first list,
// and fails while that cannot be had.
func (w *Watched[T]) All(ctx context.Context) ([]*T, error) {
	err := wait.PollUntilContextTimeout(ctx, 20*time.Millisecond, requestTimeout, true, func(context.Context) (bool, error) {
		if w.informer.HasSynced() {
			return true, nil
		}
		return false, ptr.Deref(w.lastErr.Load(), nil)
	})
	if wait.Interrupted(err) {
		return nil, fmt.Errorf("listing %s: the API server did not answer in time", w.what)
	}
	if err != nil {
		return nil, fmt.Errorf("listing %s: %w", w.what, err)
	}
	var objects []*T
	for _, object := range w.informer.GetStore().List() {
		objects = append(objects, object.(*T))
	}
	return objects, nil
}
