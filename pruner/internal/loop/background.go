package loop

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync"

	"github.com/yc-node/yc-node/internal/listing"
	"github.com/yc-node/yc-node/internal/reason"
	"github.com/yc-node/yc-node/pruner/internal/verdict"
)

// roundWork is work that follows from each round of listings. It should stop
// early once isOutdated says that a newer round is waiting.
type roundWork func(ctx context.Context, listings *listing.Listings, isOutdated func() bool)

// background does roundWork beside the loop, so that it never delays a deletion.
type background struct {
	work    roundWork
	waiting chan *listing.Listings
}

func newBackground(work roundWork) background {
	return background{work, make(chan *listing.Listings, 1)}
}

// offer hands over a round, in place of one that is still waiting.
func (b background) offer(listings *listing.Listings) {
	select {
	case <-b.waiting:
	default:
	}
	b.waiting <- listings
}

func (b background) run(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case listings := <-b.waiting:
			b.work(ctx, listings, func() bool { return ctx.Err() != nil || len(b.waiting) > 0 })
		}
	}
}

// fromRandomStart rotates the Nodes, so that a few whose writes fail, or a round
// that always ends early, cannot keep the same others waiting.
func fromRandomStart(nodes []*verdict.Node) []*verdict.Node {
	start := rand.N(len(nodes) + 1)
	return slices.Concat(nodes[start:], nodes[:start])
}

// writeFailures are the Warnings of the last round's work.
type writeFailures struct {
	mu      sync.Mutex
	notices []reason.Notice
}

func (f *writeFailures) set(notices []reason.Notice) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.notices = notices
}

func (f *writeFailures) get() []reason.Notice {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.notices)
}

func writeFailed(node *verdict.Node, err error) reason.Notice {
	notice := node.Notice(reason.WriteFailed, verdict.WriteFailure(err))
	notice.Subject = string(reason.WriteFailed)
	return notice
}
