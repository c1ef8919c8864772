package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/yc-node/yc-node/test/harness"
)

// installPolicy applies the shipped manifest, and returns once the API server
// refuses an agent's write to another Node.
func (s *stage) installPolicy(ctx context.Context) error {
	if _, err := s.cluster.Kubectl(ctx, "", "create", "-f", filepath.Join(s.root, "deploy/manifests/yc-node-systemd.yaml")); err != nil {
		return err
	}
	nodes := s.cluster.Client.CoreV1().Nodes()
	other, err := nodes.Create(ctx, harness.KubeletOptions{Name: "other"}.Node(), metav1.CreateOptions{})
	if err != nil {
		return err
	}
	agent, err := s.connectAsAgent("stranger")
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	err = poll(ctx, 100*time.Millisecond, "the admission policy to apply", func() (bool, error) {
		_, err := agent.Patch(ctx, other.Name, types.MergePatchType, []byte(`{"metadata":{"labels":{"a":"b"}}}`),
			metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}})
		return err != nil && strings.Contains(err.Error(), "ValidatingAdmissionPolicy 'yc-node-agent'"), nil
	})
	return errors.Join(err, nodes.Delete(ctx, other.Name, metav1.DeleteOptions{}))
}

// connectAsAgent returns a client with the identity of a Node's agent.
func (s *stage) connectAsAgent(node string) (corev1client.NodeInterface, error) {
	identity, err := s.cluster.AgentIdentity(node)
	if err != nil {
		return nil, err
	}
	client, err := corev1client.NewForConfig(s.cluster.Config(identity))
	if err != nil {
		return nil, fmt.Errorf("making a client for %s: %w", node, err)
	}
	return client.Nodes(), nil
}
