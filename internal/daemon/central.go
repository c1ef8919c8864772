package daemon

import (
	"context"
	"log/slog"
	"sync"
)

// WithNodes starts a central program: it watches the Nodes, learns the folders, and
// calls work once it has both. awaitFolders returns nil if ctx ends.
func (d Daemon) WithNodes(
	ctx context.Context,
	watch func(context.Context, *slog.Logger), synced <-chan struct{},
	awaitFolders func(context.Context, Daemon) []string,
	work func(ctx context.Context, folders []string) error,
) error {
	ctx, stop := context.WithCancel(ctx)
	var watching sync.WaitGroup
	defer watching.Wait()
	defer stop()
	watching.Go(func() { watch(ctx, d.Log) })
	watching.Go(func() { d.watchCertificate(ctx) })

	folders := awaitFolders(ctx, d)
	if folders == nil {
		return nil
	}
	d.Health.Set(false, "listing Nodes")
	select {
	case <-ctx.Done():
		return nil
	case <-synced:
	}
	d.Log.Info("watching the Nodes", "folders", folders)
	return work(ctx, folders)
}
