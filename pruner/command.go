package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/validate/content"

	"github.com/yc-node/yc-node/internal/cli"
	"github.com/yc-node/yc-node/internal/daemon"
	"github.com/yc-node/yc-node/internal/reason"
	"github.com/yc-node/yc-node/pkg/metadata"
	"github.com/yc-node/yc-node/pkg/providerid"
	"github.com/yc-node/yc-node/pruner/internal/explain"
	"github.com/yc-node/yc-node/pruner/internal/leader"
)

type command struct {
	cli.Flags
	folderIDs   []string
	leaderElect bool
	// pruner is filled by the flags, and completed by Prepare.
	pruner explain.Pruner
}

func (c *command) Bind(flags cli.FlagSet) {
	cloud, rules := &c.pruner.Cloud, &c.pruner.Rules
	flags.List(&c.folderIDs, "folder-id", "A `list` of the folders that hold the Nodes' VMs. Default: this VM's own.")
	flags.Also("folder-id", "YANDEX_CLOUD_FOLDER_ID")
	flags.Text(&cloud.Credentials.KeyFile, "service-account-key-file", "", "A `file` with a service account's authorized key, read anew for each call.")
	flags.Text(&cloud.Credentials.Dir, "credentials-dir", "", "A mounted Secret's `directory`, with service-account-json or access-token, read anew for each call.")
	flags.Text(&cloud.Endpoint, "endpoint", "", "The `host:port` at which the cloud's services are discovered. Default: the SDK's, for Russia.")
	flags.BoolVar(&cloud.Plaintext, "plaintext", false, "Reach every service at --endpoint, without TLS.")
	flags.DurationVar(&rules.Interval, "interval", 10*time.Second, "Time between listings.")
	flags.DurationVar(&rules.GracePeriod, "grace-period", 30*time.Second, "How long a VM must be missing, and its kubelet silent, before its Node is deleted.")
	flags.DurationVar(&rules.MinNodeAge, "min-node-age", 2*time.Minute, "A younger Node is never deleted.")
	flags.Func("max-deletions", "The `number` of deletions a minute, and of out-of-service taints. Default: the larger of 10 and 10% of Nodes.",
		func(text string) error {
			limit, err := strconv.Atoi(strings.TrimSpace(text))
			if rules.MaxDeletions = &limit; err != nil || limit < 0 {
				return errors.New("want a whole number, 0 or more")
			}
			return nil
		})
	flags.BoolVar(&rules.TrustEmptyFolder, "trust-empty-folder", false, "Believe an empty listing, for a folder that scales to no VMs.")
	flags.DurationVar(&rules.OutOfServiceAfter, "out-of-service-after", 0, "Add the out-of-service taint once a VM has been STOPPED, and its kubelet silent, this long. Default: off.")
	flags.DurationVar(&rules.UninitializedAfter, "uninitialized-warning-after", 5*time.Minute, "Warn of a Node that stays uninitialized this long.")
	flags.BoolVar(&c.leaderElect, "leader-elect", true, "Act only while holding the leader's Lease.")
	flags.Text(&c.pruner.LeaseNamespace, "lease-namespace", "", "The `namespace` of the leader's Lease. Default: the pod's, else kube-system.")
	flags.Also("lease-namespace", "POD_NAMESPACE")
	c.Declare(flags, program())
}

func (c *command) Prepare() error {
	pruner := &c.pruner
	vm, metadataErr := c.Metadata()
	pruner.Cluster, pruner.Cloud.Metadata = c.Cluster(program()), vm
	pruner.Folders = func(ctx context.Context) ([]string, error) { return c.folders(ctx, vm) }
	// No flags for these: a command line is there for all to see.
	pruner.Cloud.Credentials.KeyJSON = os.Getenv("YANDEX_CLOUD_SERVICE_ACCOUNT_JSON")
	pruner.Cloud.Credentials.AccessToken = os.Getenv("YANDEX_CLOUD_ACCESS_TOKEN")
	if pruner.LeaseNamespace = cmp.Or(pruner.LeaseNamespace, leader.DefaultNamespace()); !c.leaderElect {
		pruner.LeaseNamespace = ""
	}
	return errors.Join(c.Check(), metadataErr, c.checkOwn())
}

func (c *command) Plan(ctx context.Context) (cli.Explanation, error) { return c.pruner.Plan(ctx) }

func (c *command) Doctor(ctx context.Context) (cli.Explanation, error) {
	return c.pruner.Doctor(ctx), nil
}

func (c *command) Run(ctx context.Context) error {
	credential, err := c.pruner.Cloud.Credentials.Check()
	if err != nil {
		return err
	}
	return daemon.Run(ctx, program(), c.Flags, reason.Pruner(), func(ctx context.Context, d daemon.Daemon) error {
		warnOfRisks(d.Log, credential, c.pruner.Rules)
		return run(ctx, d, c.pruner, c.DryRun)
	})
}

func (c *command) checkOwn() error {
	credentials := c.pruner.Cloud.Credentials
	faults := []error{cli.CheckPath("--service-account-key-file", credentials.KeyFile), cli.CheckPath("--credentials-dir", credentials.Dir)}
	require := func(ok bool, flag, want string) {
		if !ok {
			faults = append(faults, fmt.Errorf("%s: want %s", flag, want))
		}
	}
	rules, endpoint, namespace := c.pruner.Rules, c.pruner.Cloud.Endpoint, c.pruner.LeaseNamespace
	require(rules.Interval > 0, "--interval", "a positive duration, such as 10s")
	require(rules.GracePeriod > 0, "--grace-period", "a positive duration, such as 30s")
	require(rules.MinNodeAge >= 0, "--min-node-age", "0s or more")
	require(rules.OutOfServiceAfter >= 0, "--out-of-service-after", "0s (off) or more")
	require(rules.UninitializedAfter > 0, "--uninitialized-warning-after", "a positive duration, such as 5m")
	require(namespace == "" || len(content.IsDNS1123Label(namespace)) == 0, "--lease-namespace", "a namespace's name")
	require(!c.pruner.Cloud.Plaintext || endpoint != "", "--plaintext", "--endpoint with it, so that no token goes to the real cloud without TLS")
	host, _, err := net.SplitHostPort(endpoint)
	require(endpoint == "" || err == nil && host != "" && !strings.Contains(endpoint, "/"), "--endpoint", "host:port, with no scheme")
	for _, folder := range c.folderIDs {
		require(providerid.ValidPart(folder), "--folder-id", fmt.Sprintf("a folder's ID, as `yc resource-manager folder list` shows it, not %.24q", folder))
	}
	return errors.Join(faults...)
}

// folders returns those given, or else this VM's own.
func (c *command) folders(ctx context.Context, vm *metadata.Client) ([]string, error) {
	if len(c.folderIDs) > 0 {
		return slices.Compact(slices.Sorted(slices.Values(c.folderIDs))), nil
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
