// Package filewatch says when a file may have changed.
package filewatch

import (
	"context"
	"fmt"
	"path/filepath"
	"time"

	"github.com/fsnotify/fsnotify"
)

const (
	// settle lets a writer that truncates first finish before we read.
	settle = 200 * time.Millisecond
	// recheck covers what no event shows, such as a directory made anew.
	recheck = time.Minute
)

// Follow calls check once its watch is in place, and whenever one of the files
// may have changed, until ctx ends. It watches directories, so it sees an
// editor's rename and a ConfigMap's symlink swap as well as a write.
func Follow(ctx context.Context, paths []string, check func()) error {
	watcher, err := fsnotify.NewWatcher()
	if err != nil {
		return fmt.Errorf("watching %v: %w; raise the sysctl fs.inotify.max_user_instances", paths, err)
	}
	defer func() { _ = watcher.Close() }()

	due, settling := time.NewTimer(0), false
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-due.C:
			for _, path := range paths {
				// A directory that is missing now is tried again at the next check.
				_ = watcher.Add(filepath.Dir(path))
				if target, err := filepath.EvalSymlinks(path); err == nil {
					_ = watcher.Add(filepath.Dir(target))
				}
			}
			check()
			due.Reset(recheck)
			settling = false
			continue
		case <-watcher.Events:
		case <-watcher.Errors: // Events were lost.
		}
		if !settling {
			due.Reset(settle)
			settling = true
		}
	}
}
