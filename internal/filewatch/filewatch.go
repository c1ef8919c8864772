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
	// longestSettle keeps a busy directory from putting the read off for ever.
	longestSettle = time.Second
	// recheck covers what no event shows, such as a change further up the path.
	recheck        = time.Minute
	recheckMissing = 500 * time.Millisecond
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

	due := time.NewTimer(0)
	var firstEvent time.Time
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-due.C:
			due.Reset(recheck)
			if !watchAll(watcher, paths) {
				due.Reset(recheckMissing)
			}
			firstEvent = time.Time{}
			check()
			continue
		case <-watcher.Events:
		case <-watcher.Errors: // Events were lost.
		}
		if firstEvent.IsZero() {
			firstEvent = time.Now()
		}
		due.Reset(min(settle, longestSettle-time.Since(firstEvent)))
	}
}

// watchAll reports whether every file's directory could be watched.
func watchAll(watcher *fsnotify.Watcher, paths []string) bool {
	all := true
	for _, path := range paths {
		all = watcher.Add(filepath.Dir(path)) == nil && all
		if target, err := filepath.EvalSymlinks(path); err == nil {
			all = watcher.Add(filepath.Dir(target)) == nil && all
		}
	}
	return all
}
