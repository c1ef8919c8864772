package main

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/yc-node/yc-node/test/harness"
)

// A kubelet's probes and Prometheus's scrapes.
const (
	probePeriod     = 10 * time.Second
	probesPerScrape = 3
)

// measureAgent leaves two agents converged: one alone as under systemd, and one
// probed and scraped as in a DaemonSet.
func measureAgent(ctx context.Context, s *stage) ([]row, error) {
	workers := s.addWorkers(2)
	if err := s.converge(ctx, workers); err != nil {
		return nil, err
	}

	meters := make([]func() (float64, error), len(workers))
	for i, w := range workers {
		meter, err := cpuMeter(w.agent.Process)
		if err != nil {
			return nil, err
		}
		meters[i] = meter
	}
	// Long enough for two renewals of the long poll, and for the collection that
	// Go forces every two minutes.
	window := scaled(s.bench, 150*time.Second, 20*time.Second)
	if err := probeAndScrape(ctx, workers[1].agent, window); err != nil {
		return nil, err
	}

	writes, err := s.cluster.Requests(harness.RequestFilter{UserAgent: harness.AgentName, WritesOnly: true})
	if err != nil {
		return nil, err
	}
	rows := []row{{measure: "Converged agent: API writes in " + span(window).text, ours: count(len(writes)), target: none()}}
	for i, kind := range []string{"Converged agent", "Converged agent, probed and scraped"} {
		cpu, cpuErr := meters[i]()
		peak, peakErr := peakResident(workers[i].agent.Process)
		if err := errors.Join(stillRuns(workers[i].agent.Process), cpuErr, peakErr); err != nil {
			return nil, err
		}
		rows = append(rows,
			row{measure: kind + ": peak resident", ours: memory(peak), target: atMost(memory(24 * mebibyte))},
			row{measure: kind + ": CPU", ours: millicores(cpu), target: under(number(1, " millicore"))},
		)
	}
	sizes, err := binaryRows(s.agent)
	return append(rows, sizes...), err
}

// converge has agents initialize new Nodes, and forgets the requests that it took.
func (s *stage) converge(ctx context.Context, workers []*worker) error {
	if err := s.startAgents(ctx, workers); err != nil {
		return err
	}
	if err := prepare(ctx, workers, func(ctx context.Context, w *worker) error {
		_, err := s.cluster.StartKubelet(ctx, harness.KubeletOptions{Name: w.name, LeasePeriod: leasePeriod, Customize: describeHost})
		return err
	}); err != nil {
		return err
	}
	// The Event is an agent's last write. Seeing it also proves that the audit log shows writes.
	if err := poll(ctx, time.Second, "the agents to converge", func() (bool, error) {
		events, err := s.cluster.Requests(harness.RequestFilter{UserAgent: harness.AgentName, Resource: "events", WritesOnly: true})
		return len(events) >= len(workers), err
	}); err != nil {
		return err
	}
	return s.cluster.ForgetRequests()
}

func probeAndScrape(ctx context.Context, agent *harness.Program, window time.Duration) error {
	for probe := range int(window / probePeriod) {
		err := errors.Join(agent.Healthy(), agent.Ready())
		if probe%probesPerScrape == 0 {
			_, scrapeErr := agent.Metrics()
			err = errors.Join(err, scrapeErr)
		}
		if err := errors.Join(err, sleep(ctx, probePeriod)); err != nil {
			return err
		}
	}
	return nil
}

func binaryRows(path string) ([]row, error) {
	binary, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	_, err = packer.Write(binary)
	if err := errors.Join(err, packer.Close()); err != nil {
		return nil, fmt.Errorf("compressing %s: %w", path, err)
	}
	return []row{
		{measure: "Agent's binary", ours: fileSize(len(binary)), target: atMost(fileSize(22e6))},
		{measure: "Agent's binary gzipped, which is nearly all of an image pull", ours: fileSize(packed.Len())},
	}, nil
}
