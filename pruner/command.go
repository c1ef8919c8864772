package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/validate/content"

	"github.com/yc-node/yc-node/internal/cli"
	"github.com/yc-node/yc-node/internal/daemon"
	"github.com/yc-node/yc-node/internal/reason"
	"github.com/yc-node/yc-node/pkg/inventory"
	"github.com/yc-node/yc-node/pkg/metadata"
	"github.com/yc-node/yc-node/pkg/providerid"
	"github.com/yc-node/yc-node/pruner/internal/explain"
	"github.com/yc-node/yc-node/pruner/internal/leader"
	"github.com/yc-node/yc-node/pruner/internal/verdict"
)

type command struct {
	cli.Flags

	FolderID              []string `name:"folder-id" env:"YC_NODE_FOLDER_ID,YANDEX_CLOUD_FOLDER_ID" placeholder:"ID" help:"The folders that hold the Nodes' VMs. Default: this VM's own."`
	ServiceAccountKeyFile string   `placeholder:"FILE" help:"A service account's authorized key, read anew for each call."`
	CredentialsDir        string   `placeholder:"DIR" help:"A mounted Secret with a file service-account-json or access-token, read anew for each call."`
	Endpoint              string   `placeholder:"HOST:PORT" help:"Where the cloud's services are discovered. Default: the SDK's, which is for Russia."`
	Plaintext             bool     `help:"Reach every service at --endpoint, without TLS."`

	Interval                  time.Duration `default:"10s" help:"Time between listings."`
	GracePeriod               time.Duration `default:"30s" help:"How long a VM must be missing, and its kubelet silent, before its Node is deleted."`
	MinNodeAge                time.Duration `default:"2m" help:"A younger Node is never deleted."`
	MaxDeletions              *int          `placeholder:"N" help:"Most deletions a minute, and as many out-of-service taints. Default: the larger of 10 and 10% of Nodes."`
	TrustEmptyFolder          bool          `help:"Believe an empty listing, for a folder that scales to no VMs."`
	OutOfServiceAfter         time.Duration `default:"0s" help:"Add the out-of-service taint once a VM has been STOPPED, and its kubelet silent, this long. 0s is off."`
	UninitializedWarningAfter time.Duration `default:"5m" help:"Warn of a Node that stays uninitialized this long."`
	LeaderElect               bool          `default:"true" negatable:"" help:"Act only while holding the leader's Lease. On by default."`
	LeaseNamespace            string        `env:"YC_NODE_LEASE_NAMESPACE,POD_NAMESPACE" placeholder:"NAME" help:"The namespace of the leader's Lease. Default: the pod's, else kube-system."`

	Run    struct{}   `cmd:"" default:"1" help:"Prune Nodes. The default."`
	Plan   cli.Output `cmd:"" help:"Show every Node's verdict, and the rule that decided it. Exits 0 if nothing would change, 2 if something, 1 on trouble."`
	Doctor cli.Output `cmd:"" help:"Check what the pruner needs, with a fix for each failure. Exits 1 on a failure."`
}

func (c *command) Execute(ctx context.Context, subcommand string) error {
	vm, metadataErr := c.Metadata()
	if err := errors.Join(c.Check(), metadataErr, c.checkOwn()); err != nil {
		return err
	}
	pruner := explain.Pruner{
		Cluster: c.Cluster(program()),
		Folders: func(ctx context.Context) ([]string, error) { return c.folders(ctx, vm) },
		Cloud: inventory.Options{Endpoint: c.Endpoint, Plaintext: c.Plaintext, Metadata: vm, Credentials: inventory.Credentials{
			KeyFile: c.ServiceAccountKeyFile, Dir: c.CredentialsDir,
			// No flags for these: a command line is there for all to see.
			KeyJSON: os.Getenv("YANDEX_CLOUD_SERVICE_ACCOUNT_JSON"), AccessToken: os.Getenv("YANDEX_CLOUD_ACCESS_TOKEN"),
		}},
		Rules: verdict.Rules{
			Interval: c.Interval, GracePeriod: c.GracePeriod, MinNodeAge: c.MinNodeAge, MaxDeletions: c.MaxDeletions,
			TrustEmptyFolder: c.TrustEmptyFolder, OutOfServiceAfter: c.OutOfServiceAfter, UninitializedAfter: c.UninitializedWarningAfter,
		},
	}
	if c.LeaderElect {
		pruner.LeaseNamespace = cmp.Or(c.LeaseNamespace, leader.DefaultNamespace())
	}
	switch subcommand {
	case "doctor":
		return c.Doctor.Print(pruner.Doctor(ctx))
	case "plan":
		result, err := pruner.Plan(ctx)
		if err != nil {
			return err
		}
		return c.Plan.Print(result)
	}
	credential, err := pruner.Cloud.Credentials.Check()
	if err != nil {
		return err
	}
	return daemon.Run(ctx, program(), c.Flags, reason.Pruner(), func(ctx context.Context, d daemon.Daemon) error {
		warnOfRisks(d.Log, credential, pruner.Rules)
		return run(ctx, d, pruner, c.DryRun)
	})
}

func (c *command) checkOwn() error {
	var faults []error
	require := func(ok bool, flag, want string) {
		if !ok {
			faults = append(faults, fmt.Errorf("%s: want %s", flag, want))
		}
	}
	require(c.Interval > 0, "--interval", "a positive duration, such as 10s")
	require(c.GracePeriod > 0, "--grace-period", "a positive duration, such as 30s")
	require(c.MinNodeAge >= 0, "--min-node-age", "0s or more")
	require(c.OutOfServiceAfter >= 0, "--out-of-service-after", "0s (off) or more")
	require(c.UninitializedWarningAfter > 0, "--uninitialized-warning-after", "a positive duration, such as 5m")
	require(c.MaxDeletions == nil || *c.MaxDeletions >= 0, "--max-deletions", "0 or more")
	require(c.LeaseNamespace == "" || len(content.IsDNS1123Label(c.LeaseNamespace)) == 0, "--lease-namespace", "a namespace's name")
	require(!c.Plaintext || c.Endpoint != "", "--plaintext", "--endpoint with it, so that no token goes to the real cloud without TLS")
	host, _, err := net.SplitHostPort(c.Endpoint)
	require(c.Endpoint == "" || err == nil && host != "" && !strings.Contains(c.Endpoint, "/"), "--endpoint", "host:port, with no scheme")
	for _, folder := range cli.Words(c.FolderID) {
		require(providerid.ValidPart(folder), "--folder-id", fmt.Sprintf("a folder's ID, as `yc resource-manager folder list` shows it, not %.24q", folder))
	}
	return errors.Join(faults...)
}

// folders returns those given, or else this VM's own.
func (c *command) folders(ctx context.Context, vm *metadata.Client) ([]string, error) {
	if given := cli.Words(c.FolderID); len(given) > 0 {
		return slices.Compact(slices.Sorted(slices.Values(given))), nil
	}
	instance, err := vm.Instance(ctx)
	if err == nil && instance.FolderID == "" {
		err = errors.New("the reply has no folder")
	}
	if err != nil {
		return nil, fmt.Errorf("--folder-id is not given, and this VM's metadata does not tell it: %w", err)
	}
	return []string{instance.FolderID}, nil
}
