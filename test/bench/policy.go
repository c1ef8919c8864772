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

// setPolicy applies or deletes the shipped manifest, and returns once the API server
// refuses or allows an agent's write to another Node.
func (s *stage) setPolicy(ctx context.Context, on bool) error {
	if s.hasPolicy == on {
		return nil
	}
	s.hasPolicy = on
	verb := map[bool]string{true: "create", false: "delete"}[on]
	if _, err := s.cluster.Kubectl(ctx, "", verb, "-f", filepath.Join(s.root, "deploy/manifests/yc-node-systemd.yaml")); err != nil {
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
	err = poll(ctx, 100*time.Millisecond, "the admission policy to change", func() (bool, error) {
		_, err := agent.Patch(ctx, other.Name, types.MergePatchType, []byte(`{"metadata":{"labels":{"a":"b"}}}`),
			metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}})
		if !on {
			return err == nil, nil
		}
		return err != nil && strings.Contains(err.Error(), "ValidatingAdmissionPolicy 'yc-node-agent'"), nil
	})
	return errors.Join(err, nodes.Delete(ctx, other.Name, metav1.DeleteOptions{}))
}

// measurePolicy times one write to an established Node, with and without the policy.
// The API server also asks the policy about the writes of others, to see that they are not an agent's.
func measurePolicy(ctx context.Context, s *stage) ([]row, error) {
	workers := s.addWorkers(1)
	name := workers[0].name
	agent, err := s.connectAsAgent(name)
	if err := errors.Join(err, s.establish(ctx, workers)); err != nil {
		return nil, err
	}
	writers := []struct {
		name  string
		nodes corev1client.NodeInterface
	}{{"An agent's", agent}, {"Anyone else's", s.cluster.Client.CoreV1().Nodes()}}

	// By turns, so that the machine's drift falls on both alike.
	took := map[bool][]samples{true: make([]samples, len(writers)), false: make([]samples, len(writers))}
	serial := 0
	for _, on := range []bool{true, false, true, false, true, false} {
		if err := s.setPolicy(ctx, on); err != nil {
			return nil, err
		}
		for i, writer := range writers {
			for range scaled(s.bench, 200, 10) {
				serial++
				began := time.Now()
				patch := fmt.Appendf(nil, `{"metadata":{"labels":{"serial":"%d"}}}`, serial)
				if _, err := writer.nodes.Patch(ctx, name, types.MergePatchType, patch, metav1.PatchOptions{}); err != nil {
					return nil, err
				}
				took[on][i] = append(took[on][i], time.Since(began))
			}
		}
	}
	var rows []row
	for i, writer := range writers {
		rows = append(rows,
			row{measure: writer.name + " write to a Node, median: with the policy", ours: span(took[true][i].median())},
			row{measure: "The same without it", ours: span(took[false][i].median())})
	}
	return rows, nil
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
