package harness

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
)

// scratch is a temporary folder that goes even if this process is killed: a
// shell removes it when our end of a pipe closes.
type scratch struct {
	path    string
	janitor *exec.Cmd
	pipe    io.Closer
}

func newScratch() (*scratch, error) {
	path, err := os.MkdirTemp("", "yc-node-")
	if err != nil {
		return nil, err
	}
	// A dying etcd can add a file behind the first rm.
	janitor := exec.CommandContext(context.Background(), "sh", "-c", `read _; rm -rf "$0" || { sleep 1; rm -rf "$0"; }`, path)
	janitor.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // out of Ctrl-C's reach
	pipe, err := janitor.StdinPipe()
	if err == nil {
		err = janitor.Start()
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("starting the remover of %s: %w", path, err), os.Remove(path))
	}
	return &scratch{path: path, janitor: janitor, pipe: pipe}, nil
}

func (s *scratch) remove() error {
	if err := errors.Join(s.pipe.Close(), s.janitor.Wait()); err != nil {
		return fmt.Errorf("removing %s: %w", s.path, err)
	}
	return nil
}

// TempDir makes a folder that goes when the cluster stops.
func (c *Cluster) TempDir() (string, error) { return os.MkdirTemp(c.scratch.path, "") }

// WriteFile writes a private file, alone in a new TempDir, and returns its path.
func (c *Cluster) WriteFile(name string, content []byte) (string, error) {
	dir, err := c.TempDir()
	if err != nil {
		return "", err
	}
	path := filepath.Join(dir, name)
	return path, os.WriteFile(path, content, 0o600)
}
