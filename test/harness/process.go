package harness

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"time"
)

const (
	// Both are long, because suites share a few cores under the race detector.
	startTimeout = 3 * time.Minute
	stopTimeout  = 30 * time.Second

	pollInterval = 50 * time.Millisecond
)

// Process is a child, with its output captured.
type Process struct {
	name           string
	cmd            *exec.Cmd
	stdout, stderr transcript
	done           chan struct{}
}

// StartProcess runs a program until it ends or the cluster stops. It gets the
// given environment and nothing of ours.
func (c *Cluster) StartProcess(env []string, path string, args ...string) (*Process, error) {
	cmd := exec.CommandContext(c.life, path, args...)
	p := &Process{name: filepath.Base(path), cmd: cmd, done: make(chan struct{})}
	cmd.Env = append([]string{"HOME=" + c.scratch.path}, env...)
	cmd.Stdout, cmd.Stderr = &p.stdout, &p.stderr
	// In a group of its own, Ctrl-C does not end it before we have tidied up.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	cmd.WaitDelay = 5 * time.Second

	started := make(chan error)
	c.running.Go(func() {
		// Pdeathsig fires when the thread that forked ends, so this one must outlive the child.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		started <- err
		if err == nil {
			_ = cmd.Wait() // ExitCode has the result.
			close(p.done)
		}
	})
	if err := <-started; err != nil {
		return nil, fmt.Errorf("starting %s: %w", p.name, err)
	}
	return p, nil
}

// String names the process, which keeps a matcher from printing all its fields.
func (p *Process) String() string { return fmt.Sprintf("%s[%d]", p.name, p.PID()) }

// PID is the process ID.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Stdout is what the process has printed so far.
func (p *Process) Stdout() string { return p.stdout.String() }

// Logs is what the process has written to stderr so far.
func (p *Process) Logs() string { return p.stderr.String() }

// Signal sends a signal, such as SIGSTOP or SIGCONT.
func (p *Process) Signal(signal syscall.Signal) error { return p.cmd.Process.Signal(signal) }

// Done is closed once the process has ended and its output is complete.
func (p *Process) Done() <-chan struct{} { return p.done }

// Running reports whether the process has yet to end.
func (p *Process) Running() bool {
	select {
	case <-p.done:
		return false
	default:
		return true
	}
}

// ExitCode is -1 while the process runs, and 128 plus the signal if one killed it.
func (p *Process) ExitCode() int {
	if p.Running() {
		return -1
	}
	if status := p.cmd.ProcessState.Sys().(syscall.WaitStatus); status.Signaled() {
		return 128 + int(status.Signal())
	}
	return p.cmd.ProcessState.ExitCode()
}

// Wait returns the exit code once there is one.
func (p *Process) Wait(ctx context.Context) (int, error) {
	select {
	case <-p.done:
		return p.ExitCode(), nil
	case <-ctx.Done():
		return -1, fmt.Errorf("waiting for %s to exit: %w", p, ctx.Err())
	}
}

// Kill ends the process without warning, and waits until it is gone.
func (p *Process) Kill() {
	_ = p.Signal(syscall.SIGKILL) // It fails only if the process has ended.
	<-p.done
}

// Stop sends SIGTERM, also to a frozen process, and waits. It is an error if
// the process has to be killed.
func (p *Process) Stop() error {
	_ = p.Signal(syscall.SIGTERM)
	_ = p.Signal(syscall.SIGCONT)
	select {
	case <-p.done:
		return nil
	case <-time.After(stopTimeout):
		p.Kill()
		return fmt.Errorf("%s still ran %s after SIGTERM", p, stopTimeout)
	}
}

// await polls until ready succeeds, and gives up if the process ends.
func (p *Process) await(ctx context.Context, ready func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for {
		err := ready(ctx)
		if err == nil {
			return nil
		}
		select {
		case <-time.After(pollInterval):
		case <-p.done:
			return fmt.Errorf("%s exited with code %d:\n%s", p, p.ExitCode(), lastLines(p.Logs()))
		case <-ctx.Done():
			return fmt.Errorf("%s is not ready (%w): %w\n%s", p, ctx.Err(), err, lastLines(p.Logs()))
		}
	}
}

func lastLines(text string) string {
	lines := strings.Split(strings.TrimSpace(text), "\n")
	return strings.Join(lines[max(0, len(lines)-20):], "\n")
}

type transcript struct {
	mu   sync.Mutex
	text strings.Builder
}

func (t *transcript) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.Write(p)
}

func (t *transcript) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.String()
}
