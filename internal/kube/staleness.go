package kube

import (
	"cmp"
	"context"
	"log/slog"
	"math/rand/v2"
	"sync"
	"time"
)

const (
	// A check comes every 60 to 90 s. At 5,000 Nodes that is 67 reads a second,
	// beside the kubelets' 500 writes a second to their Leases.
	checkEvery  = time.Minute
	checkJitter = 30 * time.Second
	// watchLag is how long a healthy watch may take to deliver a change.
	watchLag = 10 * time.Second
)

// nodeVersion is one state of a Node. With no resourceVersion, the Node is absent.
type nodeVersion struct{ name, resourceVersion string }

// stalenessCheck notices a watch that stays open and no longer tells the truth, as
// when etcd is restored under a running API server. It reads the Node that changed
// last, since a restore that undid any change has undone that one.
type stalenessCheck struct {
	client *Client
	log    *slog.Logger
	// onlyNode is the name of the one Node that is watched, or empty.
	onlyNode string
	// found asks the open watch to end.
	found chan struct{}

	mu     sync.Mutex
	newest nodeVersion
}

func newStalenessCheck(client *Client, log *slog.Logger, onlyNode string) *stalenessCheck {
	return &stalenessCheck{client: client, log: log, onlyNode: onlyNode, found: make(chan struct{})}
}

func (c *stalenessCheck) saw(newest nodeVersion) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.newest = nodeVersion{cmp.Or(newest.name, c.onlyNode), newest.resourceVersion}
}

func (c *stalenessCheck) lastSeen() nodeVersion {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.newest
}

func (c *stalenessCheck) run(ctx context.Context) {
	for sleep(ctx, checkEvery+rand.N(checkJitter)) {
		seen := c.lastSeen()
		if seen.name == "" || !c.differsFromServer(ctx, seen) {
			continue
		}
		// The Node may have just changed, in which case the watch is about to say so.
		if !sleep(ctx, watchLag) || c.lastSeen() != seen {
			continue
		}
		select {
		case c.found <- struct{}{}:
			c.log.Warn("the watch of Nodes is stale, so they are listed again; if etcd was restored, restart the API servers", "node", seen.name)
		default: // No watch is open, so a list is on its way.
		}
	}
}

// differsFromServer uses a get, which the API server answers from etcd. Its cache,
// which answers lists, may be as stale as we are.
func (c *stalenessCheck) differsFromServer(ctx context.Context, seen nodeVersion) bool {
	node, err := c.client.Node(ctx, seen.name)
	if IsGone(err) {
		return seen.resourceVersion != ""
	}
	return err == nil && node.ResourceVersion != seen.resourceVersion
}

// sleep returns false if ctx ends first.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
