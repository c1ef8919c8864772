package leader

import (
	"context"

	"github.com/yc-node/yc-node/internal/daemon"
)

// Leadership is what a program may do during one term.
type Leadership interface {
	// Fence runs a write only while we surely lead.
	Fence(ctx context.Context, write func(context.Context) error) error
	IsLeading() bool

	// Inherited is the text that the last leader left. Save stores one for the next
	// now, and SaveLater when that costs no request.
	Inherited() string
	Save(ctx context.Context, text string) error
	SaveLater(text string)
}

// Lead calls serve for each term, until ctx ends. In a dry run, or with the election
// off, there is one term and no Lease. A dry run's fence lets no write through.
// status is called, from another goroutine, for each write of the Lease.
func (e Election) Lead(ctx context.Context, d daemon.Daemon, dryRun bool, status func() Status, serve func(context.Context, Leadership)) error {
	term := func(ctx context.Context, leadership Leadership) {
		d.Log.Info("leading")
		d.Health.Set(true, "leading")
		d.Health.Beat()
		serve(ctx, leadership)
		d.Log.Info("no longer leading")
		d.Health.Set(true, "standing by")
		d.Health.Rest()
	}
	if dryRun || !e.Enabled {
		term(ctx, unelected{dryRun})
		return nil
	}
	d.Health.Set(true, "standing by")
	return e.run(ctx, d.Client, d.Log, status, func(ctx context.Context, t *Term) { term(ctx, t) })
}

type unelected struct{ dryRun bool }

func (u unelected) Fence(ctx context.Context, write func(context.Context) error) error {
	if u.dryRun {
		return ErrNotLeading
	}
	return write(ctx)
}

func (unelected) IsLeading() bool                    { return true }
func (unelected) Inherited() string                  { return "" }
func (unelected) Save(context.Context, string) error { return nil }
func (unelected) SaveLater(string)                   {}
