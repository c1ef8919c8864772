package main

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/yc-node/yc-node/test/fakecloud"
	"github.com/yc-node/yc-node/test/harness"
)

// edit is a change on a VM, and how it shows on the Node.
type edit struct {
	name  string
	apply func(*worker) error
	shows func(sighting) bool
}

// measureDeclared times what the agent follows besides addresses. The baseline
// has no counterpart.
func measureDeclared(ctx context.Context, s *stage) ([]row, error) {
	o, err := s.observe(ctx)
	if err != nil {
		return nil, err
	}
	workers := s.addWorkers(scaled(s.bench, 10, 3))
	if err := s.establish(ctx, workers); err != nil {
		return nil, err
	}
	configs := map[*worker]string{}
	for _, w := range workers {
		configs[w], err = s.cluster.WriteFile("agent.yaml", []byte("labels: {}"))
		if err != nil {
			return nil, err
		}
		if err := s.startAgents(ctx, []*worker{w}, "--config="+configs[w]); err != nil {
			return nil, err
		}
	}

	var rows []row
	for _, e := range edits(configs) {
		if err := sleep(ctx, time.Second); err != nil {
			return nil, err
		}
		took, err := paced(ctx, workers, 250*time.Millisecond, func(ctx context.Context, w *worker) (time.Duration, error) {
			began := time.Now()
			if err := e.apply(w); err != nil {
				return 0, err
			}
			return o.since(ctx, began, w, e.shows)
		})
		if err != nil {
			return nil, err
		}
		rows = append(rows, row{measure: fmt.Sprintf("%s: slowest of %d", e.name, len(took)), ours: span(took.slowest()), target: under(span(2 * time.Second))})
	}
	return rows, nil
}

func edits(configs map[*worker]string) []edit {
	labeled := func(key string) func(sighting) bool {
		return func(s sighting) bool { return s.node.Labels[key] == "yes" }
	}
	announce := func(event fakecloud.Maintenance) func(*worker) error {
		return func(w *worker) error {
			w.vm.Update(func(spec *fakecloud.Spec) { spec.Maintenance = event })
			return nil
		}
	}
	return []edit{
		{"Metadata edited to Node relabeled", func(w *worker) error {
			w.vm.SetAttribute("k8s-node-labels", "from-metadata=yes")
			return nil
		}, labeled("from-metadata")},
		{"Config file replaced to Node relabeled", func(w *worker) error {
			draft := configs[w] + ".new"
			if err := os.WriteFile(draft, []byte("labels: {from-config: yes}"), 0o600); err != nil {
				return err
			}
			return os.Rename(draft, configs[w])
		}, labeled("from-config")},
		{"Termination announced to condition and taint", announce(fakecloud.Terminate), inMaintenance(true)},
		{"Maintenance over to both cleared", announce(fakecloud.NoMaintenance), inMaintenance(false)},
	}
}

// inMaintenance needs the condition either way, so a Node that never had one is not "over".
func inMaintenance(want bool) func(sighting) bool {
	return func(s sighting) bool {
		for _, condition := range s.node.Status.Conditions {
			if condition.Type == "yc-node/Maintenance" {
				return (condition.Status == "True") == want && harness.HasTaint(s.node, "yc-node/maintenance") == want
			}
		}
		return false
	}
}
