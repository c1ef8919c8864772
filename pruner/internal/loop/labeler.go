package loop

import (
	"context"

	"github.com/yc-node/yc-node/internal/kube"
	"github.com/yc-node/yc-node/internal/listing"
	"github.com/yc-node/yc-node/internal/reason"
	"github.com/yc-node/yc-node/pruner/internal/verdict"
)

// maxLabelFailures ends a round, so that missing rights cost few requests.
const maxLabelFailures = 3

// labeler writes the labels that come from the listings.
type labeler struct {
	Config
	failures writeFailures
}

func (l *labeler) labelAll(ctx context.Context, listings *listing.Listings, isOutdated func() bool) {
	var failures []reason.Notice
	for _, node := range fromRandomStart(l.Cluster.Nodes()) {
		labels, done := verdict.Labels(node, listings)
		if labels == nil {
			continue
		}
		err := l.Writer.SetLabels(ctx, node, labels)
		if err == nil {
			l.Changed(done)
		} else if !kube.IsStale(err) {
			failures = append(failures, writeFailed(node, err))
		}
		if isOutdated() || len(failures) == maxLabelFailures {
			break
		}
	}
	l.failures.set(failures)
}
