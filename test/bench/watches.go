package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
)

const projectedAgents = 5000

// serverLoad is the API server's, at rest. Its resident size is left out, since
// that mostly shows how much of the set-up's garbage has been handed back.
type serverLoad struct {
	live, goroutines, millicores float64
}

// measureWatches compares the API server before and after real agents connect,
// and then breaks all their connections.
func measureWatches(ctx context.Context, s *stage) ([]row, error) {
	workers := s.addWorkers(scaled(s.bench, 500, 50))
	if err := s.establish(ctx, workers, noLease); err != nil {
		return nil, err
	}
	relay, err := s.startRelay(ctx)
	if err != nil {
		return nil, err
	}
	defer relay.shut()

	without, err := s.serverLoad(ctx)
	if err != nil {
		return nil, err
	}
	if err := s.startAgents(ctx, workers, "--api-server=https://"+relay.address); err != nil {
		return nil, err
	}
	if _, err := s.awaitWatches(ctx, len(workers)); err != nil {
		return nil, err
	}
	with, err := s.serverLoad(ctx)
	if err != nil {
		return nil, err
	}
	reconnects, err := s.measureReconnects(ctx, relay, len(workers))
	return slices.Concat(costRows(without, with, len(workers)), reconnects), err
}

func costRows(without, with serverLoad, agents int) (rows []row) {
	for _, n := range []int{agents, projectedAgents} {
		title := fmt.Sprintf("API server, added by %d agents", n)
		if n != agents {
			title += " (in proportion)"
		}
		scale := float64(n) / float64(agents)
		rows = append(rows,
			row{measure: title + ": live heap and stacks", ours: memory(scale * (with.live - without.live))},
			row{measure: title + ": goroutines", ours: number(scale*(with.goroutines-without.goroutines), "")},
			row{measure: title + ": CPU", ours: millicores(scale * (with.millicores - without.millicores))},
		)
	}
	return rows
}

// serverLoad watches for a minute, in which each watch gets a bookmark and each connection a ping.
func (s *stage) serverLoad(ctx context.Context) (load serverLoad, err error) {
	// Or the set-up's garbage would be collected inside the minute.
	if err := errors.Join(sleep(ctx, 3*time.Second), s.collectGarbage(ctx)); err != nil {
		return load, err
	}
	cpu, err := cpuMeter(s.cluster.APIServer())
	if err != nil {
		return load, err
	}
	if err := sleep(ctx, scaled(s.bench, time.Minute, 5*time.Second)); err != nil {
		return load, err
	}
	load.millicores, err = cpu()
	if err != nil {
		return load, err
	}
	if err := s.collectGarbage(ctx); err != nil {
		return load, err
	}
	page, err := s.cluster.Client.Discovery().RESTClient().Get().AbsPath("/metrics").DoRaw(ctx)
	if err != nil {
		return load, fmt.Errorf("scraping the API server: %w", err)
	}
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(strings.NewReader(string(page)))
	gauge := func(name string) float64 {
		series := families[name].GetMetric()
		if len(series) != 1 {
			err = errors.Join(err, fmt.Errorf("the API server exports no %s", name))
			return 0
		}
		return series[0].GetGauge().GetValue()
	}
	// The heap that the collection marked, since the scrape has made new garbage.
	load.live, load.goroutines = gauge("go_gc_heap_live_bytes")+gauge("go_memstats_stack_inuse_bytes"), gauge("go_goroutines")
	return load, err
}

// collectGarbage does it twice, since a sync.Pool outlives one collection.
func (s *stage) collectGarbage(ctx context.Context) error {
	for range 2 {
		if _, err := s.cluster.Client.Discovery().RESTClient().Get().AbsPath("/debug/pprof/heap").Param("gc", "1").DoRaw(ctx); err != nil {
			return fmt.Errorf("making the API server collect its garbage: %w", err)
		}
	}
	return nil
}
