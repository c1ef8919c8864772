// Package support is the Ginkgo side of the harness. It gives a suite one
// control plane, and each spec an empty cluster and a new fake cloud. The specs
// of an Ordered container share theirs.
//
// After each spec it stops what the spec started, and fails the spec if a
// program raced, panicked or ignored SIGTERM, if a secret reached a log, metric,
// Event or Node, or if a Node lost the uninitialized taint too early.
package support

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/yc-node/yc-node/test/fakecloud"
	"github.com/yc-node/yc-node/test/harness"
)

// Run runs a package's specs. Eventually waits long, since suites share a few cores.
func Run(t *testing.T, name string) {
	RegisterFailHandler(Fail)
	SetDefaultEventuallyTimeout(time.Minute)
	SetDefaultEventuallyPollingInterval(100 * time.Millisecond)
	SetDefaultConsistentlyDuration(2 * time.Second)
	SetDefaultConsistentlyPollingInterval(100 * time.Millisecond)
	RunSpecs(t, name)
}

// Suite is the world of a package's specs. Its fields are set while specs run,
// not while their tree is built. Its methods fail the spec on an error.
type Suite struct {
	Cluster *harness.Cluster
	Cloud   *fakecloud.Cloud
	// Watcher is checked after each spec. A spec that untaints a Node by hand
	// calls its Check, to take the violation.
	Watcher *harness.TaintWatcher

	mu       sync.Mutex
	programs []*harness.Program
	stops    []func()
	// hasWorkloads says that each spec's pods are deleted after it.
	hasWorkloads bool
}

// NewSuite declares the suite's BeforeSuite, which ends by calling each setup.
// The audit log is always on.
func NewSuite(options harness.Options, setups ...func(*Suite)) *Suite {
	s := &Suite{}
	options.Audit = true
	BeforeSuite(func(ctx context.Context) {
		s.Cluster = Must(harness.Start(ctx, options))
		DeferCleanup(s.Cluster.Stop)
		s.Watcher = Must(s.Cluster.WatchTaints(ctx))
		for _, setup := range setups {
			setup(s)
		}
	})
	BeforeEach(OncePerOrdered, func() {
		s.UseCloud(fakecloud.Options{})
		Expect(s.Cluster.ForgetRequests()).To(Succeed())
		DeferCleanup(s.FinishSpec)
	})
	return s
}

// Must returns the value, or fails the spec with the error.
func Must[T any](value T, err error) T {
	GinkgoHelper()
	Expect(err).NotTo(HaveOccurred())
	return value
}

// UseCloud replaces the spec's cloud with an empty one, as for TLS.
func (s *Suite) UseCloud(options fakecloud.Options) {
	GinkgoHelper()
	s.Cloud = Must(fakecloud.Start(options))
	s.atEnd(s.Cloud.Close)
}

func (s *Suite) atEnd(stop func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stops = append(s.stops, stop)
}

// FinishSpec stops what the spec started, empties the cluster, and returns what
// the checks found. It runs by itself after each spec.
func (s *Suite) FinishSpec(ctx context.Context) error {
	s.mu.Lock()
	programs, stops := s.programs, s.stops
	s.programs, s.stops = nil, nil
	s.mu.Unlock()

	// The spec may have left it stopped.
	problems := []error{s.Cluster.StartAPIServer(ctx)}
	for _, program := range programs {
		problems = append(problems, s.finishProgram(program))
	}
	for _, stop := range slices.Backward(stops) {
		stop()
	}
	if s.hasWorkloads {
		problems = append(problems, s.Cluster.DeleteWorkloads(ctx))
	}
	problems = append(problems, s.Watcher.Check(ctx), s.checkObjects(ctx), s.Cluster.Clean(ctx))

	problem := errors.Join(problems...)
	if problem != nil || CurrentSpecReport().Failed() {
		for _, program := range programs {
			GinkgoWriter.Printf("--- %s, exit code %d\n%s%s", program, program.ExitCode(), program.Stdout(), program.Logs())
		}
	}
	return problem
}

func (s *Suite) finishProgram(program *harness.Program) error {
	var metrics string
	// Thawed first, or the scrape of a frozen program would hang.
	if program.Signal(syscall.SIGCONT) == nil && program.Address != "" {
		metrics, _ = program.Get("/metrics") // It may not be listening yet.
	}
	return errors.Join(
		program.Stop(),
		program.Crash(),
		s.checkSecrets("the output of "+program.String(), program.Stdout()+program.Logs()),
		s.checkSecrets("the metrics of "+program.String(), metrics),
	)
}

func (s *Suite) checkObjects(ctx context.Context) error {
	nodes, err := s.Cluster.Client.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	events, err := s.Cluster.Events(ctx, "", "")
	if err != nil {
		return err
	}
	var leaks []error
	for _, node := range nodes.Items {
		leaks = append(leaks, s.checkSecrets("the Node "+node.Name, node.String()))
	}
	for _, event := range events {
		leaks = append(leaks, s.checkSecrets("the Event "+event.Reason, event.String()))
	}
	return errors.Join(leaks...)
}

func (s *Suite) checkSecrets(where, text string) error {
	if s.Cloud.HasSecret(text) {
		return fmt.Errorf("a secret reached %s", where)
	}
	return nil
}
