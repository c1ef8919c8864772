package main

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
)

const (
	addressesPatch = `{"metadata":{"resourceVersion":%q},"status":{"addresses":[
		{"type":"InternalIP","address":%q},{"type":"Hostname","address":%q},{"$patch":"replace"}]}}`
	identityPatch = `{"metadata":{"resourceVersion":%q,"annotations":{"yc-node/folder-id":%q},"labels":{
		"topology.kubernetes.io/zone":%[3]q,"failure-domain.beta.kubernetes.io/zone":%[3]q,
		"topology.kubernetes.io/region":%[4]q,"failure-domain.beta.kubernetes.io/region":%[4]q}},
		"spec":{"providerID":%[5]q,"taints":[]}}`
)

// joinBare is the floor: the agent's two writes, with its identity and so under
// its policy, on an open connection, the moment that the registration returns.
// It waits for no watch and writes no Event.
func (s *stage) joinBare(ctx context.Context, o *observer, workers []*worker) (samples, error) {
	clients := map[*worker]corev1client.NodeInterface{}
	for _, w := range workers {
		client, err := s.connectAsAgent(w.name)
		if err != nil {
			return nil, err
		}
		if _, err := client.Get(ctx, w.name, metav1.GetOptions{}); err != nil && !apierrors.IsNotFound(err) {
			return nil, fmt.Errorf("opening a connection for %s: %w", w.name, err)
		}
		clients[w] = client
	}
	return timeJoins(ctx, o, workers, func(ctx context.Context, w *worker) error {
		node, err := s.register(ctx, w)
		if err != nil {
			return err
		}
		vm := w.vm.Spec()
		patch := fmt.Appendf(nil, addressesPatch, node.ResourceVersion, vm.NICs[0].IP, w.name)
		node, err = clients[w].PatchStatus(ctx, w.name, patch)
		if err != nil {
			return fmt.Errorf("writing the addresses of %s: %w", w.name, err)
		}
		patch = fmt.Appendf(nil, identityPatch, node.ResourceVersion, vm.Folder, vm.Zone, vm.Region(), w.vm.ProviderID())
		_, err = clients[w].Patch(ctx, w.name, types.MergePatchType, patch, metav1.PatchOptions{})
		if err != nil {
			return fmt.Errorf("untainting %s: %w", w.name, err)
		}
		return nil
	})
}
