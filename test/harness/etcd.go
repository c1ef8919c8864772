package harness

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
)

func (c *Cluster) startEtcd(ctx context.Context) error {
	client, err := c.FreeAddress()
	if err != nil {
		return err
	}
	peer, err := c.FreeAddress()
	if err != nil {
		return err
	}
	c.etcdURL, c.etcdPeerURL = "http://"+client, "http://"+peer
	return c.runEtcd(ctx)
}

func (c *Cluster) runEtcd(ctx context.Context) error {
	path, err := c.tool(ctx, "etcd")
	if err != nil {
		return err
	}
	c.etcd, err = c.StartProcess(nil, path,
		"--data-dir="+c.path("etcd"),
		"--listen-client-urls="+c.etcdURL,
		"--advertise-client-urls="+c.etcdURL,
		"--listen-peer-urls="+c.etcdPeerURL,
		"--initial-advertise-peer-urls="+c.etcdPeerURL,
		"--initial-cluster=default="+c.etcdPeerURL,
		"--unsafe-no-fsync",
		"--log-level=error",
	)
	if err != nil {
		return err
	}
	return c.etcd.await(ctx, func(ctx context.Context) error {
		_, err := fetch(ctx, http.DefaultClient, http.MethodGet, c.etcdURL+"/health", nil)
		return err
	})
}

// BackUpEtcd copies etcd's data, and returns the copy's folder.
func (c *Cluster) BackUpEtcd(ctx context.Context) (string, error) {
	backup, err := c.TempDir()
	if err != nil {
		return "", err
	}
	return backup, c.whileStopped(ctx, func() error { return os.CopyFS(backup, os.DirFS(c.path("etcd"))) })
}

// RestoreEtcd takes etcd back to a backup, its revision included.
func (c *Cluster) RestoreEtcd(ctx context.Context, backup string) error {
	return c.whileStopped(ctx, func() error {
		return errors.Join(os.RemoveAll(c.path("etcd")), os.CopyFS(c.path("etcd"), os.DirFS(backup)))
	})
}

func (c *Cluster) whileStopped(ctx context.Context, do func() error) error {
	c.StopAPIServer()
	// It ends by the signal once it has written everything out.
	_ = c.etcd.Stop()
	if err := do(); err != nil {
		return fmt.Errorf("copying etcd's data: %w", err)
	}
	if err := c.runEtcd(ctx); err != nil {
		return err
	}
	return c.StartAPIServer(ctx)
}

// CompactEtcd discards all history. The API server's watch cache keeps its own
// until a restart.
func (c *Cluster) CompactEtcd(ctx context.Context) error {
	// A write gives a revision that has not been compacted yet. Key and value are base64.
	reply, err := fetch(ctx, http.DefaultClient, http.MethodPost, c.etcdURL+"/v3/kv/put", strings.NewReader(`{"key":"aGFybmVzcw=="}`))
	if err != nil {
		return fmt.Errorf("writing to etcd: %w", err)
	}
	var put struct{ Header struct{ Revision string } }
	if err := json.Unmarshal(reply, &put); err != nil {
		return fmt.Errorf("reading etcd's revision: %w", err)
	}
	request := fmt.Sprintf(`{"revision":%q,"physical":true}`, put.Header.Revision)
	if _, err := fetch(ctx, http.DefaultClient, http.MethodPost, c.etcdURL+"/v3/kv/compaction", strings.NewReader(request)); err != nil {
		return fmt.Errorf("compacting etcd: %w", err)
	}
	return nil
}
