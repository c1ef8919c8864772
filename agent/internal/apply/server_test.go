package apply

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/yc-node/yc-node/agent/internal/plan"
	"github.com/yc-node/yc-node/internal/kube"
	"github.com/yc-node/yc-node/pkg/keys"
	"github.com/yc-node/yc-node/pkg/metadata"
)

var errDown = errors.New("down")

// server holds one Node as the API server would, beside the agent's other inputs.
type server struct {
	node    *corev1.Node
	version int
	in      plan.Input
	writer  *Writer

	// before runs ahead of each write, and admit can refuse or alter its result.
	before func() error
	admit  func(was, next *corev1.Node) error
	// committed is told each write of the agent's.
	committed func(was, now *corev1.Node) error
	writes    int
}

func newServer() *server {
	s := &server{
		before:    func() error { return nil },
		admit:     func(_, _ *corev1.Node) error { return nil },
		committed: func(_, _ *corev1.Node) error { return nil },
	}
	s.in.Now, s.in.Settings.BootID = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC), "boot"
	s.in.VM = metadata.Instance{ID: "vm", Zone: "kz1-a", FolderID: "f", NICs: []metadata.NIC{{IP: netip.MustParseAddr("10.0.0.1")}}}
	s.restartAgent()
	s.register()
	return s
}

func (s *server) restartAgent() { s.writer = &Writer{API: s} }

func (s *server) register() {
	s.node = &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "n", UID: types.UID(strconv.Itoa(s.version))}}
	s.update(func(node *corev1.Node) {
		node.Labels, node.Annotations = map[string]string{}, map[string]string{}
		node.Spec.Taints = []corev1.Taint{{Key: keys.TaintUninitialized, Effect: corev1.TaintEffectNoSchedule}}
	})
}

// update is a write by anyone else.
func (s *server) update(change func(*corev1.Node)) {
	s.node = s.node.DeepCopy()
	change(s.node)
	s.version++
	s.node.ResourceVersion = strconv.Itoa(s.version)
}

func (s *server) converge(cached *corev1.Node) (Result, error) {
	return s.writer.Converge(context.Background(), cached, func(node *corev1.Node) plan.Input {
		in := s.in
		in.Node = node
		return in
	})
}

func (s *server) Node(context.Context, string) (*corev1.Node, error) { return s.node, nil }

func (s *server) write(on kube.Version, dryRun bool, change func(*corev1.Node)) (*corev1.Node, error) {
	if err := s.before(); err != nil {
		return nil, err
	}
	if on.ResourceVersion != "" && on.ResourceVersion != s.node.ResourceVersion {
		return nil, apierrors.NewConflict(corev1.Resource("nodes"), on.Name, errors.New("changed"))
	}
	was, next := s.node, s.node.DeepCopy()
	change(next)
	if err := s.admit(was, next); err != nil || dryRun {
		return nil, err
	}
	s.writes++
	s.update(func(node *corev1.Node) { *node = *next })
	if err := s.committed(was, s.node); err != nil {
		return nil, err
	}
	return s.node, nil
}

func (s *server) PatchNodeStatus(_ context.Context, on kube.Version, patch kube.StatusPatch) (*corev1.Node, error) {
	return s.write(on, false, func(node *corev1.Node) {
		if patch.Addresses != nil {
			node.Status.Addresses = patch.Addresses
		}
		for _, condition := range patch.Conditions {
			others := slices.DeleteFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool { return c.Type == condition.Type })
			node.Status.Conditions = slices.Concat(others, []corev1.NodeCondition{condition})
		}
	})
}

func (s *server) PatchNode(_ context.Context, on kube.Version, patch kube.NodePatch) (*corev1.Node, error) {
	return s.write(on, false, patching(patch))
}

func (s *server) TryPatchNode(_ context.Context, on kube.Version, patch kube.NodePatch) error {
	_, err := s.write(on, true, patching(patch))
	return err
}

func patching(patch kube.NodePatch) func(*corev1.Node) {
	merge := func(into map[string]string, from map[string]*string) {
		for key, value := range from {
			delete(into, key)
			if value != nil {
				into[key] = *value
			}
		}
	}
	return func(node *corev1.Node) {
		merge(node.Labels, patch.Labels)
		merge(node.Annotations, patch.Annotations)
		if patch.ProviderID != "" {
			node.Spec.ProviderID = patch.ProviderID
		}
		if patch.Taints != nil {
			node.Spec.Taints = *patch.Taints
		}
	}
}

func tainted(node *corev1.Node, key string) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == key })
}

// policy refuses any key that starts with "banned", and the removal of the taint "sticky".
func policy(was, next *corev1.Node) error {
	refused := tainted(next, "banned") && !tainted(was, "banned") || tainted(was, "sticky") && !tainted(next, "sticky")
	for key := range next.Labels {
		refused = refused || strings.HasPrefix(key, "banned") && was.Labels[key] == ""
	}
	if refused {
		return apierrors.NewForbidden(corev1.Resource("nodes"), next.Name, errors.New("the policy says no"))
	}
	return nil
}
