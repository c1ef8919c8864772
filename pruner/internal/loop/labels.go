package loop

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync/atomic"

	"github.com/yc-node/yc-node/internal/kube"
	"github.com/yc-node/yc-node/internal/reason"
	"github.com/yc-node/yc-node/pruner/internal/verdict"
)

// maxLabelFailures ends a round, so that missing rights cost few requests.
const maxLabelFailures = 3

// labeler writes labels beside the loop, so that they never delay a verdict.
type labeler struct {
	Config
	surveys  chan *verdict.Survey
	failures atomic.Pointer[[]reason.Notice]
}

func newLabeler(config Config) *labeler {
	l := &labeler{Config: config, surveys: make(chan *verdict.Survey, 1)}
	l.failures.Store(new([]reason.Notice))
	return l
}

// offer hands over a survey, in place of one that is still waiting.
func (l *labeler) offer(survey *verdict.Survey) {
	select {
	case <-l.surveys:
	default:
	}
	l.surveys <- survey
}

func (l *labeler) run(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case survey := <-l.surveys:
			l.failures.Store(new(l.label(ctx, survey)))
		}
	}
}

func (l *labeler) label(ctx context.Context, survey *verdict.Survey) (failures []reason.Notice) {
	nodes := l.Cluster.Nodes()
	// From a random place, so that a few Nodes that fail cannot block the rest.
	start := rand.N(len(nodes) + 1)
	for _, node := range slices.Concat(nodes[start:], nodes[:start]) {
		labels, done := verdict.Labels(node, survey)
		if labels == nil {
			continue
		}
		if err := l.Writer.SetLabels(ctx, node, labels); err == nil {
			l.Changed(done)
		} else if !kube.IsStale(err) {
			failures = append(failures, writeFailed(node, err))
		}
		if ctx.Err() != nil || len(l.surveys) > 0 || len(failures) == maxLabelFailures {
			break
		}
	}
	return failures
}
