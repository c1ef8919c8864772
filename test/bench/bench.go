package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/yc-node/yc-node/test/harness"
)

// bench is what all scenarios share.
type bench struct {
	root                    string
	agent, pruner, baseline string // paths
	short                   bool
}

func newBench(short bool) (*bench, error) {
	root, err := harness.Root()
	if err != nil {
		return nil, err
	}
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	return &bench{
		root:     root,
		agent:    filepath.Join(root, "bin", harness.AgentName),
		pruner:   filepath.Join(root, "bin", harness.PrunerName),
		baseline: filepath.Join(filepath.Dir(self), "baseline"),
		short:    short,
	}, nil
}

// scaled chooses between a full run's value and a short one's.
func scaled[T any](b *bench, full, short T) T {
	if b.short {
		return short
	}
	return full
}

// header says what the figures were measured on. It asks the running programs,
// so a missing one shows before any scenario starts.
func (b *bench) header(ctx context.Context) (string, error) {
	hardware, err := describeHardware()
	if err != nil {
		return "", err
	}
	version, err := exec.CommandContext(ctx, b.agent, "--version").Output()
	if err != nil {
		return "", fmt.Errorf("asking %s for its version: %w", b.agent, err)
	}
	s, err := b.open(ctx, harness.Options{})
	if err != nil {
		return "", err
	}
	defer s.close()
	baseline, baselineErr := s.startBaseline(ctx, upstream)
	tuned, tunedErr := s.startBaseline(ctx, tunedUpstream)
	if err := errors.Join(baselineErr, tunedErr); err != nil {
		return "", err
	}
	header := fmt.Sprintf(`- Hardware: %s. All programs share it, over loopback; etcd does not fsync.
- Versions: %s, %s, Kubernetes %s.
- Baseline: k8s.io/cloud-provider %s with its defaults (%s).
- Tuned: the same (%s).
- Every reply of the fake cloud, metadata too, takes %s. Agents write under the chart's admission policy.
- A ratio is that baseline's figure divided by ours.
`, hardware, strings.TrimSpace(string(version)), runtime.Version(), s.version,
		baseline.version, baseline.settings, tuned.settings, cloudLatency)
	return header + scaled(b, "", "- A short run: the figures do not answer to the targets.\n"), nil
}

func describeHardware() (string, error) {
	memory, err := procKiB("/proc/meminfo", "MemTotal")
	if err != nil {
		return "", err
	}
	// Some architectures name no model.
	model, _ := procField("/proc/cpuinfo", "model name")
	return fmt.Sprintf("%d cores of %s, %.0f GiB", runtime.NumCPU(), strings.TrimSpace(model+" "+runtime.GOARCH), memory/(1<<30)), nil
}
