package main

import (
	"context"

	"github.com/yc-node/yc-node/test/harness"
)

// contender is who does a scenario's work.
type contender int

const (
	ycNode contender = iota
	upstream
	tunedUpstream
)

func baselines() []contender { return []contender{upstream, tunedUpstream} }

// compare measures each contender on a stage of its own. measure returns its figures
// as the rows' own, and they go into that contender's column.
func (s *stage) compare(ctx context.Context, measure func(context.Context, *stage, contender) ([]row, error)) ([]row, error) {
	rows, err := measure(ctx, s, ycNode)
	if err != nil {
		return nil, err
	}
	for _, who := range baselines() {
		other, err := s.open(ctx, harness.Options{})
		if err != nil {
			return nil, err
		}
		theirs, err := measure(ctx, other, who)
		other.close()
		if err != nil {
			return nil, err
		}
		for i := range rows {
			rows[i].set(who, theirs[i].ours)
		}
	}
	return rows, nil
}
