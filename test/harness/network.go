package harness

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/yc-node/yc-node/test/fakecloud"
)

// networkMetadataHost is off loopback, as the real service is: Go sends nothing
// for loopback to a proxy, whatever a program asks.
const networkMetadataHost = "192.0.2.254"

// Network is a VM's own network namespace, with no way out but relays to the API
// server and the VM's metadata. It is in a user namespace, so it needs no root.
type Network struct {
	inside, outside *Process
	listenAddress   string
}

// StartNetwork makes a Network whose only interface is loopback. Give it to a Launch.
func (c *Cluster) StartNetwork(ctx context.Context, vm *fakecloud.VM) (*Network, error) {
	relay, err := c.buildRelay(ctx)
	if err != nil {
		return nil, err
	}
	metadataURL, err := vm.MetadataURL()
	if err != nil {
		return nil, err
	}
	dir, err := c.TempDir()
	if err != nil {
		return nil, err
	}
	n := &Network{}
	n.listenAddress, err = c.FreeAddress()
	if err != nil {
		return nil, err
	}
	api, metadata, health := filepath.Join(dir, "api"), filepath.Join(dir, "metadata"), filepath.Join(dir, "health")
	apiServer := strings.TrimPrefix(c.URL, "https://")

	n.outside, err = c.startRelay(ctx, relay, api, apiServer, metadata, strings.TrimPrefix(metadataURL, "http://"), n.listenAddress, health)
	if err != nil {
		return nil, err
	}
	setup := `ip link set lo up && ip address add ` + networkMetadataHost + ` dev lo && exec "$0" "$@"`
	n.inside, err = c.startRelay(ctx, "unshare", "--map-root-user", "--net", "sh", "-c", setup,
		relay, apiServer, api, networkMetadataHost+":80", metadata, health, n.listenAddress)
	if err != nil {
		n.outside.Kill()
		return nil, fmt.Errorf("making a network namespace, which needs iproute2 and user namespaces: %w", err)
	}
	return n, nil
}

// Close ends the relays.
func (n *Network) Close() {
	n.inside.Kill()
	n.outside.Kill()
}

// IP runs ip in the namespace, as in IP(ctx, "link set eth0 up").
func (n *Network) IP(ctx context.Context, args string) error {
	command := append(n.enter(), strings.Fields("ip "+args)...)
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.Env = networkEnv()
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("ip %s: %w: %s", args, err, output)
	}
	return nil
}

func (n *Network) enter() []string {
	return []string{"nsenter", "--target", strconv.Itoa(n.inside.PID()), "--user", "--net", "--preserve-credentials"}
}

// networkEnv finds ip for users whose PATH lacks sbin.
func networkEnv() []string { return []string{"PATH=" + os.Getenv("PATH") + ":/usr/sbin:/sbin"} }

func (c *Cluster) startRelay(ctx context.Context, path string, args ...string) (*Process, error) {
	process, err := c.StartProcess(networkEnv(), path, args...)
	if err != nil {
		return nil, err
	}
	return process, process.await(ctx, func(context.Context) error {
		if process.Stdout() == "" {
			return errors.New("it is not listening yet")
		}
		return nil
	})
}

func (c *Cluster) buildRelay(ctx context.Context) (string, error) {
	c.toolsMu.Lock()
	defer c.toolsMu.Unlock()
	path := c.path("relay")
	if _, err := os.Stat(path); err == nil {
		return path, nil
	}
	// With -race it reuses the packages that the tests compiled.
	build := exec.CommandContext(ctx, "go", "build", "-race", "-buildvcs=false", "-o", path, "github.com/yc-node/yc-node/test/harness/relay")
	if output, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building the relay: %w: %s", err, output)
	}
	return path, nil
}
