package cloudconfig

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"time"

	"github.com/yc-node/yc-node/internal/backoff"
	"github.com/yc-node/yc-node/internal/cli"
	"github.com/yc-node/yc-node/internal/daemon"
	"github.com/yc-node/yc-node/internal/textfile"
)

// AdoptFolders takes over the leader's folders, unless --folder-id is given. It returns
// the leader's setting if that differs.
func (c *Config) AdoptFolders(leaders []string) (differences []string) {
	if checkFolders("", leaders) == nil {
		c.leadersFolders = leaders
	}
	if len(c.folderIDs) > 0 && cli.JoinList(c.folderIDs) != cli.JoinList(leaders) {
		return []string{cli.Setting("folder-id", cli.JoinList(leaders))}
	}
	return nil
}

// Folders returns those of --folder-id, else the leader's, else the Secret's, else this VM's own.
func (c Config) Folders(ctx context.Context) ([]string, error) {
	folders := c.folderIDs
	if len(folders) == 0 {
		folders = c.leadersFolders
	}
	if len(folders) == 0 {
		var err error
		folders, err = c.secretFolders()
		if err != nil {
			return nil, err
		}
	}
	if len(folders) > 0 {
		return slices.Compact(slices.Sorted(slices.Values(folders))), nil
	}
	instance, err := c.Metadata.Instance(ctx)
	if err == nil && instance.FolderID == "" {
		err = errors.New("the reply has no folder")
	}
	if err != nil {
		return nil, fmt.Errorf("--folder-id is not given, and this VM's metadata does not tell it: %w", err)
	}
	return []string{instance.FolderID}, nil
}

// secretFolders reads the keys that Deckhouse's manifests and its chart use.
func (c Config) secretFolders() ([]string, error) {
	if c.Credentials.Dir == "" {
		return nil, nil
	}
	for _, name := range []string{"folder-id", "folderID"} {
		text, err := textfile.Read(filepath.Join(c.Credentials.Dir, name))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, fmt.Errorf("--credentials-dir: %w", err)
		}
		if folders := cli.SplitList(text); len(folders) > 0 {
			return folders, checkFolders(name+" in --credentials-dir", folders)
		}
	}
	return nil, nil
}

// AwaitFolders outlasts a metadata service that is down. It returns nil if ctx ends.
func (c Config) AwaitFolders(ctx context.Context, d daemon.Daemon) []string {
	retryDelay := backoff.Forever().DelayFunc()
	var lastFault string
	for {
		folders, err := c.Folders(ctx)
		if err == nil {
			return folders
		}
		if err.Error() != lastFault && ctx.Err() == nil {
			lastFault = err.Error()
			d.Log.Warn("waiting to learn the folder; pass --folder-id to do without metadata", "error", err)
			d.Health.Set(false, lastFault)
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(retryDelay()):
		}
	}
}
