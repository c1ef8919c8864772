package cluster

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/yc-node/yc-node/internal/kube"
)

var errNotListed = errors.New("no list has arrived yet")

// Watched is what every Cache has, whatever its kind.
type Watched interface {
	// Resource is the kind's name, as in RBAC.
	Resource() string
	// Problem says why the cache may be out of date, and since when. It is nil while it is current.
	Problem() (since time.Time, err error)
	// Notify signals each change, until ctx ends. A heartbeat is no change.
	Notify(ctx context.Context, changed chan<- struct{})
	// Load lists the objects once, for a command that does not watch.
	Load(ctx context.Context) error
	Watch(ctx context.Context)
}

// Cache has every object of one kind, cut down to what the controllers read. It is safe for concurrent use.
type Cache[T kube.Object] struct {
	cluster *Cluster
	kind    kube.Kind[T]
	trim    func(T) T
	synced  chan struct{}

	mu sync.Mutex
	// byKey is nil before the first list, and sorted after a change.
	byKey        map[string]T
	sorted       []T
	listeners    map[chan<- struct{}]bool
	problem      error
	problemSince time.Time
}

// newCache takes a trim that returns a copy, so that no page of a list stays in memory.
func newCache[T kube.Object](c *Cluster, kind kube.Kind[T], trim func(T) T) *Cache[T] {
	return &Cache[T]{
		cluster: c, kind: kind, trim: trim, synced: make(chan struct{}), listeners: map[chan<- struct{}]bool{},
		problem: errNotListed, problemSince: time.Now(),
	}
}

// Resource implements Watched.
func (c *Cache[T]) Resource() string { return c.kind.Resource }

// Watch keeps the cache current until ctx ends.
func (c *Cache[T]) Watch(ctx context.Context) {
	kube.Watch(ctx, c.cluster.client, c.cluster.log, c.kind, c)
}

// Load implements Watched.
func (c *Cache[T]) Load(ctx context.Context) error {
	objects, err := kube.List(ctx, c.cluster.client, c.kind, c.trim)
	c.SetProblem(err)
	if err != nil {
		return fmt.Errorf("listing %s: %w", c.Resource(), err)
	}
	c.Replace(objects)
	return nil
}

// Synced is closed once the objects have been listed.
func (c *Cache[T]) Synced() <-chan struct{} { return c.synced }

// All returns the objects in order of name. Neither they nor the slice may be changed.
// The error is not nil where they may be out of date, or missing.
func (c *Cache[T]) All() ([]T, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.sorted == nil {
		c.sorted = make([]T, 0, len(c.byKey))
		for _, key := range slices.Sorted(maps.Keys(c.byKey)) {
			c.sorted = append(c.sorted, c.byKey[key])
		}
	}
	if c.problem != nil {
		return c.sorted, fmt.Errorf("the cache of %s is not current: %w", c.Resource(), c.problem)
	}
	return c.sorted, nil
}

// Problem implements Watched.
func (c *Cache[T]) Problem() (time.Time, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.problemSince, c.problem
}

// SetProblem implements kube.ProblemSink.
func (c *Cache[T]) SetProblem(err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	wasCurrent := c.problem == nil
	if !wasCurrent && errors.Is(err, kube.ErrWatchBroke) {
		return // The earlier error has the cause.
	}
	c.problem = err
	if wasCurrent != (err == nil) {
		c.problemSince = time.Now()
		c.notify()
	}
}

// Notify implements Watched.
func (c *Cache[T]) Notify(ctx context.Context, changed chan<- struct{}) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.listeners[changed] = true
	context.AfterFunc(ctx, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.listeners, changed)
	})
}

func (c *Cache[T]) notify() {
	for listener := range c.listeners {
		Signal(listener)
	}
}

// Signal wakes the reader of a channel that has room for one, without waiting.
func Signal(channel chan<- struct{}) {
	select {
	case channel <- struct{}{}:
	default:
	}
}

// Trim implements kube.Sink.
func (c *Cache[T]) Trim(object T) T { return c.trim(object) }

// Replace implements kube.Sink.
func (c *Cache[T]) Replace(objects []T) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.byKey == nil {
		close(c.synced)
	}
	c.byKey = make(map[string]T, len(objects))
	for _, object := range objects {
		c.byKey[FullName(object)] = object
	}
	c.sorted = nil
	c.notify()
}

// Put implements kube.Sink.
func (c *Cache[T]) Put(object T) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.put(object)
}

// remember takes an object from a reply, so that the next decision sees our own write. It adds
// none, since the watch may have just removed it. It returns the object as the cache would have it.
func (c *Cache[T]) remember(object T) T {
	object = c.trim(object)
	c.mu.Lock()
	defer c.mu.Unlock()
	if _, isCached := c.byKey[FullName(object)]; isCached {
		c.put(object)
	}
	return object
}

func (c *Cache[T]) put(object T) {
	cached, isCached := c.byKey[FullName(object)]
	if isCached && !isNewer(object.GetResourceVersion(), cached.GetResourceVersion()) {
		return
	}
	c.byKey[FullName(object)] = object
	// Also after a heartbeat, since a write must name the newest version.
	c.sorted = nil
	if !isCached || !sameButForVersion(cached, object) {
		c.notify()
	}
}

func isNewer(arrived, cached string) bool { return arrived != cached && !kube.Older(arrived, cached) }

func sameButForVersion(a, b kube.Object) bool {
	other := b.DeepCopyObject().(kube.Object)
	other.SetResourceVersion(a.GetResourceVersion())
	return equality.Semantic.DeepEqual(a, other)
}

// Remove implements kube.Sink.
func (c *Cache[T]) Remove(object T) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if cached, isCached := c.byKey[FullName(object)]; isCached && cached.GetUID() == object.GetUID() {
		delete(c.byKey, FullName(object))
		c.sorted = nil
		c.notify()
	}
}
