package kube

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"math/rand/v2"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metainternal "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	"github.com/yc-node/yc-node/internal/backoff"
)

const (
	// reconnectSpread spreads out the agents whose watches broke together.
	reconnectSpread = 5 * time.Second
	// timeoutTolerance is how near to its timeout a watch ends when all is well.
	timeoutTolerance = 5 * time.Second
	// watchOverrun is how long the server gets to end a watch that has timed out.
	watchOverrun = 30 * time.Second
)

// ErrWatchBroke is the problem of a Sink whose watch has ended, for a cause that is not known.
var ErrWatchBroke = errors.New("the watch has ended early, or was found to be stale")

// Sink receives the objects of a kind, each as the T that Trim cut it down to.
type Sink[O Object, T runtime.Object] interface {
	Trim(object O) T
	// Replace gives all the objects that there are.
	Replace(objects []T)
	Put(object T)
	Remove(object T)
}

// ProblemSink is a Sink that wants to know when it may be out of date.
type ProblemSink interface {
	// SetProblem gets nil once a list has arrived, and a watch follows it.
	SetProblem(err error)
}

// WatchNodes is Watch for the Node of one name, or for all Nodes if name is empty.
func WatchNodes[T runtime.Object](ctx context.Context, c *Client, log *slog.Logger, name string, sink Sink[*corev1.Node, T]) {
	kind := c.Nodes()
	if name != "" {
		kind.Selector = fields.OneTermEqualSelector(metav1.ObjectNameField, name).String()
	}
	follow(ctx, &stalenessCheck[*corev1.Node]{client: c, log: log, kind: kind, onlyName: name}, sink)
}

// Watch keeps a sink current until ctx ends.
func Watch[O Object, T runtime.Object](ctx context.Context, c *Client, log *slog.Logger, kind Kind[O], sink Sink[O, T]) {
	follow(ctx, &stalenessCheck[O]{client: c, log: log, kind: kind}, sink)
}

func follow[O Object, T runtime.Object](ctx context.Context, staleness *stalenessCheck[O], sink Sink[O, T]) {
	s := &source[O, T]{client: staleness.client, kind: staleness.kind, sink: sink, staleness: staleness}
	var checking sync.WaitGroup
	defer checking.Wait()
	checking.Go(func() { staleness.run(ctx) })
	lister := cache.ToListWatcherWithWatchListSemantics(&cache.ListWatch{ListWithContextFunc: s.list, WatchFuncWithContext: s.watch}, s)
	cache.NewReflectorWithOptions(lister, s.kind.Item, s, cache.ReflectorOptions{
		Name: s.kind.Resource, TypeDescription: s.kind.Resource,
		Backoff: new(backoff.Forever()),
	}).RunWithContext(ctx)
}

// source is a Reflector's source and its store.
type source[O Object, T runtime.Object] struct {
	client    *Client
	kind      Kind[O]
	sink      Sink[O, T]
	staleness *stalenessCheck[O]
	// watchEnds is when the last watch was to time out. Zero after a list.
	watchEnds time.Time
}

// IsWatchListSemanticsUnSupported turns streamed lists off, so that there is
// one way to start on every server version, and it holds one page at a time.
func (*source[O, T]) IsWatchListSemanticsUnSupported() bool { return true }

func (s *source[O, T]) setProblem(err error) {
	if sink, wantsIt := s.sink.(ProblemSink); wantsIt {
		sink.SetProblem(err)
	}
}

func (s *source[O, T]) list(ctx context.Context, asked metav1.ListOptions) (runtime.Object, error) {
	if s.lastWatchBroke() {
		s.setProblem(ErrWatchBroke)
	}
	s.watchEnds = time.Time{}
	var options metav1.ListOptions
	if s.staleness.onlyName != "" {
		// With a resourceVersion the server answers from its cache, which suits
		// thousands of agents. It also ignores the page size, which suits one Node only.
		options.ResourceVersion = asked.ResourceVersion
	}
	var newest objectVersion
	objects, version, err := list(ctx, s.client, s.kind, options, func(object O) runtime.Object {
		if !Older(object.GetResourceVersion(), newest.resourceVersion) {
			newest = versionOf(object)
		}
		return s.sink.Trim(object)
	})
	if err != nil {
		s.setProblem(err)
		return nil, err
	}
	s.staleness.saw(newest, version)
	return &metainternal.List{ListMeta: metav1.ListMeta{ResourceVersion: version}, Items: objects}, nil
}

func (s *source[O, T]) watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	if s.lastWatchBroke() {
		// etcd may have been restored meanwhile. A watch that resumes from a revision of
		// the lost history gets no error and misses changes, so make the Reflector list.
		// The random wait keeps the agents that lost one server from returning at once.
		s.setProblem(ErrWatchBroke)
		sleep(ctx, rand.N(reconnectSpread))
		return nil, apierrors.NewResourceExpired("the last watch broke")
	}
	if s.kind.ChangesRarely && !s.watchEnds.IsZero() {
		// A list after each watch puts a bound on a restore that no check has noticed.
		s.watchEnds = time.Time{}
		return nil, apierrors.NewResourceExpired("the last watch has timed out")
	}
	options.Watch = true
	s.watchEnds = time.Now().Add(time.Duration(*options.TimeoutSeconds) * time.Second)
	// A balancer that has lost its backend can keep a dead watch open for ever.
	ctx, cancel := context.WithDeadline(ctx, s.watchEnds.Add(watchOverrun))
	replaced := s.client.connection.route.Load().replaced
	stale := *s.client.stale.Load()
	go func() {
		select {
		case <-ctx.Done():
		case <-replaced:
			cancel()
		case <-stale:
			cancel()
		}
	}()
	watcher, err := s.kind.request(s.client, options).Watch(ctx)
	s.setProblem(err)
	if err != nil {
		if errors.Is(ctx.Err(), context.Canceled) {
			err = io.EOF // A Reflector takes that as a normal end, and logs no error.
		}
		cancel()
		return nil, err
	}
	return cancelOnStop{watcher, cancel}, nil
}

type cancelOnStop struct {
	watch.Interface
	cancel context.CancelFunc
}

func (w cancelOnStop) Stop() {
	w.Interface.Stop()
	w.cancel()
}

// lastWatchBroke reports whether the last watch was refused, ended early or overran.
func (s *source[O, T]) lastWatchBroke() bool {
	return !s.watchEnds.IsZero() && time.Until(s.watchEnds).Abs() > timeoutTolerance
}

// The rest is cache.ReflectorStore, whose signatures are untyped.

func (s *source[O, T]) Add(item any) error { return s.Update(item) }
func (s *source[O, T]) Resync() error      { return nil }

func (s *source[O, T]) Update(item any) error {
	object := item.(O)
	s.staleness.saw(versionOf(object), object.GetResourceVersion())
	s.sink.Put(s.sink.Trim(object))
	return nil
}

func (s *source[O, T]) Delete(item any) error {
	object := item.(O)
	s.staleness.saw(objectVersion{namespace: object.GetNamespace(), name: object.GetName()}, object.GetResourceVersion())
	s.sink.Remove(s.sink.Trim(object))
	return nil
}

func (s *source[O, T]) Replace(items []any, _ string) error {
	objects := make([]T, len(items))
	for i, item := range items {
		objects[i] = item.(T)
	}
	s.sink.Replace(objects)
	return nil
}
