package harness

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
)

const toolScript = "hack/tool.sh"

// Root returns the top of the repository that holds the working directory.
func Root() (string, error) {
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, toolScript)); err == nil {
			return dir, nil
		}
	}
	return "", errors.New("the working directory is outside the yc-node repository")
}

// Tool returns the path of a program that hack/tool.sh knows, and shows the
// progress on stderr if it has to be installed.
func Tool(name string) (string, error) { return tool(context.Background(), name) }

func tool(ctx context.Context, name string, env ...string) (string, error) {
	root, err := Root()
	if err != nil {
		return "", err
	}
	var progress bytes.Buffer
	cmd := exec.CommandContext(ctx, filepath.Join(root, toolScript), name)
	cmd.Env = append(os.Environ(), env...)
	cmd.Stderr = io.MultiWriter(os.Stderr, &progress)
	// The whole group, or the script's installer would outlive it.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGTERM) }
	path, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s %s: %w\n%s", toolScript, name, err, lastLines(progress.String()))
	}
	return strings.TrimSpace(string(path)), nil
}

// tool is asked once for each name, since even a build with nothing to do takes a second.
func (c *Cluster) tool(ctx context.Context, name string) (string, error) {
	c.toolsMu.Lock()
	defer c.toolsMu.Unlock()
	if c.tools[name] == "" {
		var env []string
		if version := c.options.KubernetesVersion; version != "" {
			env = []string{"K8S_VERSION=" + version, "KUBEBUILDER_ASSETS="}
		}
		path, err := tool(ctx, name, env...)
		if err != nil {
			return "", err
		}
		c.tools[name] = path
	}
	return c.tools[name], nil
}
