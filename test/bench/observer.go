package main

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"
)

// sighting is a state of a Node, and when the watch delivered it.
type sighting struct {
	at      time.Time
	node    *corev1.Node
	deleted bool
}

func isDeleted(s sighting) bool { return s.deleted }

// observer is the stopwatch: it sees Nodes change as a scheduler would.
type observer struct {
	mu      sync.Mutex
	history map[string][]sighting
}

// observe records every change from now until the stage closes.
func (s *stage) observe(ctx context.Context) (*observer, error) {
	nodes := s.cluster.Client.CoreV1().Nodes()
	now, err := nodes.List(ctx, metav1.ListOptions{Limit: 1})
	if err != nil {
		return nil, fmt.Errorf("listing Nodes: %w", err)
	}
	stream, err := watchtools.NewRetryWatcherWithContext(ctx, now.ResourceVersion, &cache.ListWatch{WatchFuncWithContext: nodes.Watch})
	if err != nil {
		return nil, fmt.Errorf("watching Nodes: %w", err)
	}
	s.stopObserving = func() { stream.Stop(); <-stream.Done() }
	o := &observer{history: map[string][]sighting{}}
	go func() {
		for event := range stream.ResultChan() {
			if node, isNode := event.Object.(*corev1.Node); isNode {
				o.add(sighting{time.Now(), node, event.Type == watch.Deleted})
			}
		}
	}()
	return o, nil
}

func (o *observer) add(s sighting) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.history[s.node.Name] = append(o.history[s.node.Name], s)
}

// first returns when a worker's Node was first seen in a state.
func (o *observer) first(w *worker, state func(sighting) bool) (at time.Time, seen bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	history := o.history[w.name]
	if i := slices.IndexFunc(history, state); i >= 0 {
		return history[i].at, true
	}
	return time.Time{}, false
}

// count returns how many of the workers' Nodes were ever seen in a state.
func (o *observer) count(workers []*worker, state func(sighting) bool) int {
	n := 0
	for _, w := range workers {
		if _, seen := o.first(w, state); seen {
			n++
		}
	}
	return n
}

// since waits for a state, and returns how long after began it came.
func (o *observer) since(ctx context.Context, began time.Time, w *worker, state func(sighting) bool) (time.Duration, error) {
	var at time.Time
	err := poll(ctx, 100*time.Millisecond, "a change to the Node "+w.name, func() (seen bool, _ error) {
		at, seen = o.first(w, state)
		return seen, nil
	})
	if err == nil && at.Before(began) {
		err = fmt.Errorf("the Node %s changed before it had cause to", w.name)
	}
	return at.Sub(began), err
}
