package cli

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"k8s.io/klog/v2"

	"github.com/yc-node/yc-node/internal/kube"
	"github.com/yc-node/yc-node/pkg/metadata"
)

const listenAddress = "listen-address"

// Flags are the flags of every program.
type Flags struct {
	Kubeconfig, APIServer string
	Context               string
	LocalAPIServer        string
	MetadataURL           string
	ListenAddress         string
	DryRun                bool
	LogLevel              slog.Level
	LogFormat             string
}

// Declare declares the flags, with a program's defaults.
func (f *Flags) Declare(flags FlagSet, p Program) {
	flags.Text(&f.Kubeconfig, "kubeconfig", "", "A kubeconfig `file`. It is reloaded when it changes. Default: the pod's service account.")
	flags.Also("kubeconfig", "KUBECONFIG")
	flags.Text(&f.Context, "context", "", "The `name` of the kubeconfig's context to use. Default: its current one.")
	flags.Text(&f.APIServer, "api-server", "", "The API server's `URL` or host:port, for when the Service IP does not work yet.")
	flags.Text(&f.LocalAPIServer, "local-api-server", "",
		"A `host:port` on this machine to try before the API server's address. For a control plane behind a Yandex load balancer.")
	flags.Text(&f.MetadataURL, "metadata-url", "http://169.254.169.254", "The metadata service's `URL`: scheme, host and port. No proxy is used.")
	flags.Text(&f.ListenAddress, listenAddress, p.ListenAddress, "The `host:port` for /healthz, /readyz and /metrics. Empty turns it off.")
	flags.BoolVar(&f.DryRun, "dry-run", false, "Log what would change, and write nothing.")
	flags.TextVar(&f.LogLevel, "log-level", slog.LevelInfo, "The lowest `level` to log: debug, info, warn or error.")
	logLevel := flags.Lookup("log-level")
	logLevel.Value = plainValue{logLevel.Value, "one of debug, info, warn, error"}
	flags.Text(&f.LogFormat, "log-format", "json", "The log's `format`: json or text.", "json", "text")
}

// Blame puts a flag's name before an error, if there is one.
func Blame(flag string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", flag, err)
}

// Require returns an error that names the flag and what it wants, unless ok.
func Require(ok bool, flag, want string) error {
	if ok {
		return nil
	}
	return fmt.Errorf("%s: want %s", flag, want)
}

// CheckPath refuses a secret that was given in place of its path, which any later
// error would quote.
func CheckPath(flag, path string) error {
	const longestName = 255
	if strings.ContainsAny(path, "\n{") || len(filepath.Base(path)) > longestName {
		return fmt.Errorf("%s: want a path, not the file's contents", flag)
	}
	return nil
}

// Check returns the faults in the kubeconfig's path and the addresses.
func (f Flags) Check() error {
	faults := []error{CheckPath("--kubeconfig", f.Kubeconfig)}
	if f.APIServer != "" {
		if u, err := url.Parse(f.apiServerURL()); err != nil || u.Hostname() == "" || (u.Scheme != "https" && u.Scheme != "http") {
			faults = append(faults, errors.New("--api-server: want a URL or host:port, as in https://10.0.0.1:6443"))
		}
	}
	if f.LocalAPIServer != "" {
		_, port, err := net.SplitHostPort(f.LocalAPIServer)
		faults = append(faults, Require(err == nil && port != "" && !strings.Contains(f.LocalAPIServer, "/"), "--local-api-server", "host:port, as in 127.0.0.1:6443"))
	}
	if f.ListenAddress != "" {
		if _, _, err := net.SplitHostPort(f.ListenAddress); err != nil {
			faults = append(faults, fmt.Errorf("--listen-address: want host:port or :port, not %q", f.ListenAddress))
		}
	}
	return errors.Join(faults...)
}

// Metadata returns a client of the metadata service.
func (f Flags) Metadata() (*metadata.Client, error) {
	client, err := metadata.NewClient(f.MetadataURL)
	return client, Blame("--metadata-url", err)
}

// Cluster says how a program reaches the API server.
func (f Flags) Cluster(p Program) kube.Target {
	return kube.Target{
		Kubeconfig: f.Kubeconfig, Context: f.Context,
		APIServer: f.apiServerURL(), LocalAPIServer: f.LocalAPIServer, UserAgent: p.Name + "/" + p.Version,
	}
}

func (f Flags) apiServerURL() string {
	if f.APIServer == "" || strings.Contains(f.APIServer, "://") {
		return f.APIServer
	}
	return "https://" + f.APIServer
}

// Logger returns the logger that the flags ask for, and has client-go log alike.
func (f Flags) Logger() *slog.Logger {
	// client-go's verbose levels dump requests, so they stay off at debug too.
	klog.SetSlogLogger(f.logger(max(f.LogLevel, slog.LevelInfo)))
	return f.logger(f.LogLevel)
}

func (f Flags) logger(level slog.Level) *slog.Logger {
	options := &slog.HandlerOptions{Level: level}
	if f.LogFormat == "text" {
		return slog.New(slog.NewTextHandler(os.Stderr, options))
	}
	return slog.New(slog.NewJSONHandler(os.Stderr, options))
}
