package harness

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
)

// TaintWatcher checks that no Node loses the uninitialized taint while it still
// lacks something. It sees every version of every Node, except while the API
// server is away; it then compares the Nodes with what it last saw.
type TaintWatcher struct {
	cluster *Cluster

	mu         sync.Mutex
	tainted    map[types.UID]bool // has every Node that exists
	seen       uint64             // a resourceVersion
	violations []error
}

// WatchTaints starts a watcher that runs until the cluster stops.
func (c *Cluster) WatchTaints(ctx context.Context) (*TaintWatcher, error) {
	w := &TaintWatcher{cluster: c}
	if err := w.list(ctx); err != nil {
		return nil, err
	}
	// Not an informer, whose backoff would leave it blind for seconds after a restart.
	c.running.Go(func() {
		for c.life.Err() == nil {
			w.follow(c.life)
			for w.list(c.life) != nil && c.life.Err() == nil {
				time.Sleep(pollInterval)
			}
		}
	})
	return w, nil
}

// Check catches up with the API server, and returns the violations since the last Check.
func (w *TaintWatcher) Check(ctx context.Context) error {
	nodes, err := w.cluster.Client.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return fmt.Errorf("listing Nodes: %w", err)
	}
	if err := w.cluster.apiServer.await(ctx, func(context.Context) error { return w.caughtUp(nodes) }); err != nil {
		return err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	violations := w.violations
	w.violations = nil
	return errors.Join(violations...)
}

func (w *TaintWatcher) caughtUp(nodes *corev1.NodeList) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	// The list's own version also counts writes to other kinds, which a watch never shows.
	if w.seen >= revision(nodes.ResourceVersion) {
		return nil
	}
	behind := len(w.tainted) != len(nodes.Items)
	for _, node := range nodes.Items {
		behind = behind || revision(node.ResourceVersion) > w.seen
	}
	if behind {
		return errors.New("the taint watcher is behind")
	}
	return nil
}

func (w *TaintWatcher) list(ctx context.Context) error {
	nodes, err := w.cluster.Client.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return fmt.Errorf("listing Nodes: %w", err)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	tainted := make(map[types.UID]bool, len(nodes.Items))
	for _, node := range nodes.Items {
		tainted[node.UID] = w.judge(&node)
	}
	w.tainted, w.seen = tainted, revision(nodes.ResourceVersion)
	return nil
}

// follow resumes the watch until the API server no longer has the history for it.
func (w *TaintWatcher) follow(ctx context.Context) {
	for ; ctx.Err() == nil; time.Sleep(pollInterval) {
		// Only this goroutine writes seen, so it may read it unlocked.
		stream, err := w.cluster.Client.CoreV1().Nodes().Watch(ctx, metav1.ListOptions{ResourceVersion: strconv.FormatUint(w.seen, 10)})
		if err != nil {
			return
		}
		for event := range stream.ResultChan() {
			node, isNode := event.Object.(*corev1.Node)
			if !isNode {
				stream.Stop()
				return
			}
			w.observe(event.Type, node)
		}
	}
}

func (w *TaintWatcher) observe(change watch.EventType, node *corev1.Node) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.tainted[node.UID], w.seen = w.judge(node), revision(node.ResourceVersion)
	if change == watch.Deleted {
		delete(w.tainted, node.UID)
	}
}

// judge compares a Node with its last version. It needs w.mu held.
func (w *TaintWatcher) judge(node *corev1.Node) (tainted bool) {
	tainted = HasTaint(node, UninitializedTaint)
	if missing := Lacks(node); w.tainted[node.UID] && !tainted && len(missing) > 0 {
		w.violations = append(w.violations, fmt.Errorf("the Node %s lost the uninitialized taint without %s", node.Name, strings.Join(missing, ", ")))
	}
	return tainted
}

// revision relies on etcd, whose resourceVersions are numbers that grow.
func revision(resourceVersion string) uint64 {
	number, _ := strconv.ParseUint(resourceVersion, 10, 64)
	return number
}
