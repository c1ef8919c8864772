// Package filewatch says when a file may have changed.
package filewatch

import (
	"context"
	"log/slog"
	"path/filepath"
	"time"

	"github.com/fsnotify/fsnotify"
)

const (
	// quietTime lets a writer that truncates first finish before we read.
	quietTime = 200 * time.Millisecond
	// longestDelay keeps a busy directory from putting the read off for ever.
	longestDelay = time.Second
	// recheck covers what no event shows, such as a change further up the path.
	recheck = time.Minute
	// poll is the time between checks while some directory cannot be watched.
	poll = 500 * time.Millisecond
)

// Follow calls check once its watch is in place, and whenever one of the files
// may have changed, until ctx ends. It watches directories, so it sees an
// editor's rename and a ConfigMap's symlink swap as well as a write.
func Follow(ctx context.Context, log *slog.Logger, paths []string, check func()) {
	watcher := pollUntilWatching(ctx, log.With("paths", paths), fsnotify.NewWatcher, check)
	if watcher == nil {
		return
	}
	defer func() { _ = watcher.Close() }()
	checkOnEvents(ctx, watcher.Events, watcher.Errors, func() bool { return watchAll(watcher, paths) }, check)
}

// pollUntilWatching stands in for a watcher while other programs hold all of the
// host's inotify instances. It returns nil if ctx ends first.
func pollUntilWatching(ctx context.Context, log *slog.Logger, open func() (*fsnotify.Watcher, error), check func()) *fsnotify.Watcher {
	watcher, err := open()
	if err != nil {
		log.Warn("polling files until they can be watched; raise the sysctl fs.inotify.max_user_instances", "error", err)
	}
	for err != nil {
		check()
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(poll):
		}
		watcher, err = open()
	}
	return watcher
}

// checkOnEvents calls check once a burst of events is over. Before each check it
// calls rewatch, since a directory may have been replaced.
func checkOnEvents(ctx context.Context, events <-chan fsnotify.Event, lost <-chan error, rewatch func() bool, check func()) {
	due := time.NewTimer(0)
	var firstEvent time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-due.C:
			watchingAll := rewatch()
			if watchingAll {
				due.Reset(recheck)
			} else {
				due.Reset(poll)
			}
			firstEvent = time.Time{}
			check()
			continue
		case <-events:
		case <-lost:
		}
		if firstEvent.IsZero() {
			firstEvent = time.Now()
		}
		due.Reset(min(quietTime, longestDelay-time.Since(firstEvent)))
	}
}

// watchAll reports whether every file's directory could be watched.
func watchAll(watcher *fsnotify.Watcher, paths []string) bool {
	var directories []string
	for _, path := range paths {
		directories = append(directories, filepath.Dir(path))
		if target, err := filepath.EvalSymlinks(path); err == nil {
			directories = append(directories, filepath.Dir(target))
		}
	}
	all := true
	for _, directory := range directories {
		err := watcher.Add(directory)
		all = all && err == nil
	}
	return all
}
