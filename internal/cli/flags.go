package cli

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"os"
	"strings"

	"github.com/alecthomas/kong"
	"k8s.io/klog/v2"

	"github.com/yc-node/yc-node/internal/kube"
	"github.com/yc-node/yc-node/pkg/metadata"
)

// Flags are the flags of both programs.
type Flags struct {
	Kubeconfig    string           `env:"YC_NODE_KUBECONFIG,KUBECONFIG" placeholder:"FILE" help:"Kubeconfig to use, followed when it is replaced. Default: the pod's service account."`
	APIServer     string           `name:"api-server" placeholder:"URL" help:"The API server's URL or host:port, for when the Service IP does not work yet."`
	MetadataURL   string           `name:"metadata-url" default:"http://169.254.169.254" help:"Scheme, host and port of the metadata service. Never reached through a proxy."`
	ListenAddress string           `default:"${listen_address}" help:"Where to serve /healthz, /readyz and /metrics. Empty turns it off."`
	DryRun        bool             `help:"Log what would change, and write nothing."`
	LogLevel      slog.Level       `default:"info" help:"One of debug, info, warn, error."`
	LogFormat     string           `default:"json" enum:"json,text" help:"One of json, text."`
	Version       kong.VersionFlag `env:"-" help:"Print the version and exit."`
}

// Blame puts a flag's name before an error, if there is one.
func Blame(flag string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", flag, err)
}

// Check returns the faults in the two addresses.
func (f Flags) Check() error {
	var faults []error
	if f.APIServer != "" {
		if u, err := url.Parse(f.apiServerURL()); err != nil || u.Hostname() == "" || (u.Scheme != "https" && u.Scheme != "http") {
			faults = append(faults, errors.New("--api-server: want a URL or host:port, as in https://10.0.0.1:6443"))
		}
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
	return kube.Target{Kubeconfig: f.Kubeconfig, APIServer: f.apiServerURL(), UserAgent: p.Name + "/" + p.Version}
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
