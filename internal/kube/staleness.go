package kube

import (
	"cmp"
	"context"
	"log/slog"
	"math/rand/v2"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	// A check comes every 60 to 90 s. At 5,000 Nodes that is 67 reads a second,
	// beside the kubelets' 500 writes a second to their Leases.
	checkEvery  = time.Minute
	checkJitter = 30 * time.Second
	// watchLag is how long a healthy watch may take to deliver a change.
	watchLag = 10 * time.Second
)

// objectVersion is one state of an object. With no resourceVersion, the object is absent.
type objectVersion struct{ namespace, name, resourceVersion string }

func versionOf(object Object) objectVersion {
	return objectVersion{object.GetNamespace(), object.GetName(), object.GetResourceVersion()}
}

// stalenessCheck notices a watch that stays open and no longer tells the truth, as
// when etcd is restored under a running API server. It reads the object that changed
// last, since a restore that undid any change has undone that one.
type stalenessCheck[O Object] struct {
	client *Client
	log    *slog.Logger
	kind   Kind[O]
	// onlyName is the name of the one object that is watched, or empty.
	onlyName string

	mu   sync.Mutex
	seen watchPosition
}

// watchPosition is how far a watch has come.
type watchPosition struct {
	newest   objectVersion
	revision string
}

func (c *stalenessCheck[O]) saw(newest objectVersion, revision string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	newest.name = cmp.Or(newest.name, c.onlyName)
	c.seen = watchPosition{newest, revision}
}

func (c *stalenessCheck[O]) lastSeen() watchPosition {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.seen
}

func (c *stalenessCheck[O]) run(ctx context.Context) {
	for sleep(ctx, checkEvery+rand.N(checkJitter)) {
		seen := c.lastSeen()
		if !c.differsFromServer(ctx, seen.newest) && !c.isAheadOfServer(ctx, seen.revision) {
			continue
		}
		// The object may have just changed, in which case the watch is about to say so.
		if !sleep(ctx, watchLag) || c.lastSeen() != seen {
			continue
		}
		c.log.Warn("a watch is stale, so everything is listed again; if etcd was restored, restart the API servers", "resource", c.kind.Resource, "name", seen.newest.name)
		c.client.endWatches()
	}
}

// differsFromServer uses a get, which the API server answers from etcd. Its cache,
// which answers lists, may be as stale as we are.
func (c *stalenessCheck[O]) differsFromServer(ctx context.Context, seen objectVersion) bool {
	if seen.name == "" {
		return false
	}
	object := c.kind.Item.DeepCopyObject().(O)
	err := sendInto(ctx, c.kind.API.Get().NamespaceIfScoped(seen.namespace, seen.namespace != "").Resource(c.kind.Resource).Name(seen.name), object)
	if IsGone(err) {
		return seen.resourceVersion != ""
	}
	return err == nil && object.GetResourceVersion() != seen.resourceVersion
}

// isAheadOfServer finds a watch that waits at a revision which a restored etcd has yet to reach.
func (c *stalenessCheck[O]) isAheadOfServer(ctx context.Context, revision string) bool {
	if !c.kind.ChangesRarely {
		return false
	}
	_, listMeta, err := c.kind.page(ctx, c.client, metav1.ListOptions{Limit: 1})
	return err == nil && Older(listMeta.GetResourceVersion(), revision)
}

// endWatches ends every open watch, since a restore that shows in one kind has hit them all.
func (c *Client) endWatches() {
	close(*c.stale.Swap(new(make(chan struct{}))))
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
