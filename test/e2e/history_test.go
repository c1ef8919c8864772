//go:build e2e

package e2e_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	. "github.com/onsi/ginkgo/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/cache"

	"github.com/yc-node/yc-node/test/harness"
	. "github.com/yc-node/yc-node/test/suite/support"
)

// history has every version of every Node, so that a change which is undone at once still shows.
type history struct {
	mu       sync.Mutex
	versions map[string][]*corev1.Node
}

func watchNodes(cluster *harness.Cluster) *history {
	GinkgoHelper()
	h := &history{versions: map[string][]*corev1.Node{}}
	informer := informers.NewSharedInformerFactory(cluster.Client, 0).Core().V1().Nodes().Informer()
	Must(informer.AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: h.add, UpdateFunc: func(_, node any) { h.add(node) }}))
	ctx, cancel := context.WithCancel(context.Background())
	DeferCleanup(cancel)
	go informer.RunWithContext(ctx)
	return h
}

func (h *history) add(object any) {
	node := object.(*corev1.Node)
	h.mu.Lock()
	defer h.mu.Unlock()
	h.versions[node.Name] = append(h.versions[node.Name], node)
}

func (h *history) of(name string) []*corev1.Node {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.versions[name])
}

// after probes the versions of a Node that came after one.
func (h *history) after(version *corev1.Node) func() []*corev1.Node {
	return func() []*corev1.Node {
		all := h.of(version.Name)
		i := slices.IndexFunc(all, func(node *corev1.Node) bool { return node.ResourceVersion == version.ResourceVersion })
		if i < 0 {
			return nil // The watch is behind.
		}
		return all[i+1:]
	}
}

// outline has a line for each change of a Node's boot, readiness, addresses or taints.
func (h *history) outline(name string) string {
	var lines []string
	for _, node := range h.of(name) {
		words := []string{fmt.Sprintf("boot %.8s %v", node.Status.NodeInfo.BootID, node.Status.Addresses)}
		for _, condition := range node.Status.Conditions {
			if condition.Type == corev1.NodeReady {
				words = append(words, "Ready="+string(condition.Status))
			}
		}
		for _, taint := range node.Spec.Taints {
			words = append(words, taint.ToString())
		}
		lines = append(lines, strings.Join(words, " "))
	}
	return strings.Join(slices.Compact(lines), "\n")
}
