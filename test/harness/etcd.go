package harness

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
)

func (c *Cluster) startEtcd(ctx context.Context) error {
	path, err := c.tool(ctx, "etcd")
	if err != nil {
		return err
	}
	client, err := c.FreeAddress()
	if err != nil {
		return err
	}
	peer, err := c.FreeAddress()
	if err != nil {
		return err
	}
	c.etcdURL = "http://" + client
	etcd, err := c.StartProcess(nil, path,
		"--data-dir="+c.path("etcd"),
		"--listen-client-urls="+c.etcdURL,
		"--advertise-client-urls="+c.etcdURL,
		"--listen-peer-urls=http://"+peer,
		"--initial-advertise-peer-urls=http://"+peer,
		"--initial-cluster=default=http://"+peer,
		"--unsafe-no-fsync",
		"--log-level=error",
	)
	if err != nil {
		return err
	}
	return etcd.await(ctx, func(ctx context.Context) error {
		_, err := fetch(ctx, http.DefaultClient, http.MethodGet, c.etcdURL+"/health", nil)
		return err
	})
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
