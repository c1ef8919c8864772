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
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/yc-node/yc-node/internal/backoff"
)

const (
	// pageSize bounds how many whole Nodes are in memory at once.
	pageSize = 100
	// reconnectSpread spreads out the agents whose watches broke together.
	reconnectSpread = 5 * time.Second
	// timeoutTolerance is how near to its timeout a watch ends when all is well.
	timeoutTolerance = 5 * time.Second
	// watchOverrun is how long the server gets to end a watch that has timed out.
	watchOverrun = 30 * time.Second
)

// NodeSink receives Nodes, each as the T that Trim cut it down to.
type NodeSink[T runtime.Object] interface {
	Trim(node *corev1.Node) T
	// Replace gives all the Nodes that there are.
	Replace(nodes []T)
	Put(node T)
	Remove(node T)
}

// ListNodes reads all Nodes, a page at a time, and keeps what keep returns.
func ListNodes[T any](ctx context.Context, c *Client, keep func(*corev1.Node) T) ([]T, error) {
	nodes, _, err := listNodes(ctx, c, metav1.ListOptions{}, keep)
	return nodes, err
}

func listNodes[T any](ctx context.Context, c *Client, options metav1.ListOptions, keep func(*corev1.Node) T) (nodes []T, version string, err error) {
	options.Limit = pageSize
	for {
		page, err := send[corev1.NodeList](ctx, c.nodes(options))
		if err != nil {
			return nil, "", err
		}
		for i := range page.Items {
			nodes = append(nodes, keep(&page.Items[i]))
		}
		options.Continue = page.Continue
		if page.Continue == "" {
			return nodes, page.ResourceVersion, nil
		}
	}
}

func (c *Client) nodes(options metav1.ListOptions) *rest.Request {
	return c.core.Get().Resource("nodes").VersionedParams(&options, c.parameters)
}

// WatchNodes keeps a sink current until ctx ends: with the Node of one name, or
// with all Nodes if name is empty.
func WatchNodes[T runtime.Object](ctx context.Context, c *Client, log *slog.Logger, name string, sink NodeSink[T]) {
	source := &nodeSource[T]{client: c, sink: sink, staleness: newStalenessCheck(c, log, name)}
	var checking sync.WaitGroup
	defer checking.Wait()
	checking.Go(func() { source.staleness.run(ctx) })
	if name != "" {
		source.selector = fields.OneTermEqualSelector(metav1.ObjectNameField, name).String()
	}
	lister := cache.ToListWatcherWithWatchListSemantics(&cache.ListWatch{
		ListWithContextFunc: source.list, WatchFuncWithContext: source.watch,
	}, source)
	cache.NewReflectorWithOptions(lister, &corev1.Node{}, source, cache.ReflectorOptions{
		Name: "nodes", TypeDescription: "Nodes",
		Backoff: new(backoff.Forever()),
	}).RunWithContext(ctx)
}

// nodeSource is a Reflector's source and its store.
type nodeSource[T runtime.Object] struct {
	client    *Client
	selector  string
	sink      NodeSink[T]
	staleness *stalenessCheck
	// watchEnds is when the last watch was to time out. Zero after a list.
	watchEnds time.Time
}

// IsWatchListSemanticsUnSupported turns streamed lists off, so that there is
// one way to start on every server version, and it holds one page at a time.
func (*nodeSource[T]) IsWatchListSemanticsUnSupported() bool { return true }

func (s *nodeSource[T]) list(ctx context.Context, asked metav1.ListOptions) (runtime.Object, error) {
	s.watchEnds = time.Time{}
	options := metav1.ListOptions{FieldSelector: s.selector}
	if s.selector != "" {
		// With a resourceVersion the server answers from its cache, which suits
		// thousands of agents. It also ignores the page size, which suits one Node only.
		options.ResourceVersion = asked.ResourceVersion
	}
	var newest nodeVersion
	nodes, version, err := listNodes(ctx, s.client, options, func(node *corev1.Node) runtime.Object {
		if !Older(node.ResourceVersion, newest.resourceVersion) {
			newest = nodeVersion{node.Name, node.ResourceVersion}
		}
		return s.sink.Trim(node)
	})
	if err != nil {
		return nil, err
	}
	s.staleness.saw(newest)
	return &metainternal.List{ListMeta: metav1.ListMeta{ResourceVersion: version}, Items: nodes}, nil
}

func (s *nodeSource[T]) watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	if s.lastWatchBroke() {
		// etcd may have been restored meanwhile. A watch that resumes from a revision of
		// the lost history gets no error and misses changes, so make the Reflector list.
		// The random wait keeps the agents that lost one server from returning at once.
		sleep(ctx, rand.N(reconnectSpread))
		return nil, apierrors.NewResourceExpired("the last watch broke")
	}
	options.FieldSelector, options.Watch = s.selector, true
	s.watchEnds = time.Now().Add(time.Duration(*options.TimeoutSeconds) * time.Second)
	// A balancer that has lost its backend can keep a dead watch open for ever.
	ctx, cancel := context.WithDeadline(ctx, s.watchEnds.Add(watchOverrun))
	replaced := s.client.connection.route.Load().replaced
	go func() {
		select {
		case <-ctx.Done():
		case <-replaced:
			cancel()
		case <-s.staleness.found:
			cancel()
		}
	}()
	watcher, err := s.client.nodes(options).Watch(ctx)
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
func (s *nodeSource[T]) lastWatchBroke() bool {
	return !s.watchEnds.IsZero() && time.Until(s.watchEnds).Abs() > timeoutTolerance
}

// The rest is cache.ReflectorStore, whose signatures are untyped.

func (s *nodeSource[T]) Add(node any) error { return s.Update(node) }
func (s *nodeSource[T]) Resync() error      { return nil }

func (s *nodeSource[T]) Update(object any) error {
	node := object.(*corev1.Node)
	s.staleness.saw(nodeVersion{node.Name, node.ResourceVersion})
	s.sink.Put(s.sink.Trim(node))
	return nil
}

func (s *nodeSource[T]) Delete(object any) error {
	node := object.(*corev1.Node)
	s.staleness.saw(nodeVersion{name: node.Name})
	s.sink.Remove(s.sink.Trim(node))
	return nil
}

func (s *nodeSource[T]) Replace(items []any, _ string) error {
	nodes := make([]T, len(items))
	for i, item := range items {
		nodes[i] = item.(T)
	}
	s.sink.Replace(nodes)
	return nil
}
