// Package cloudconfig holds how a central program reaches the cloud: its flags,
// its credential and its folders.
package cloudconfig

import (
	"errors"
	"fmt"
	"net"
	"os"
	"strings"

	"github.com/yc-node/yc-node/internal/cli"
	"github.com/yc-node/yc-node/pkg/inventory"
	"github.com/yc-node/yc-node/pkg/metadata"
	"github.com/yc-node/yc-node/pkg/providerid"
)

// CredentialsHelp ends a program's description.
const CredentialsHelp = `It uses the first of these credentials that it finds:
  a service account key   --service-account-key-file, $YANDEX_CLOUD_SERVICE_ACCOUNT_JSON, --credentials-dir
  an IAM or OAuth token   $YANDEX_CLOUD_ACCESS_TOKEN, --credentials-dir
  the VM's service account`

// Config is filled by the flags, and completed by Prepare.
type Config struct {
	inventory.Options
	folderIDs []string
	// leadersFolders are for plan and doctor. See AdoptFolders.
	leadersFolders []string
}

// Declare declares the flags.
func (c *Config) Declare(flags cli.FlagSet) {
	flags.List(&c.folderIDs, "folder-id", "A `list` of the folders that hold the Nodes' VMs. Default: the one in --credentials-dir, else this VM's own.")
	flags.Also("folder-id", "YANDEX_CLOUD_FOLDER_ID")
	flags.Text(&c.Credentials.KeyFile, "service-account-key-file", "", "A `file` with a service account's authorized key. It is reloaded when it changes.")
	flags.Text(&c.Credentials.Dir, "credentials-dir", "",
		"The `directory` of a mounted Secret, with the file service-account-json, serviceAccountJSON, sa-key.json or access-token.")
	flags.Text(&c.Endpoint, "endpoint", "", "The `host:port` of the cloud's API. Default: Yandex Cloud's in Russia.")
	flags.BoolVar(&c.Plaintext, "plaintext", false, "Reach every service at --endpoint, without TLS.")
}

// Prepare checks the flags, and reads the credentials' variables.
func (c *Config) Prepare(vm *metadata.Client) error {
	c.Metadata = vm
	// No flags for these: a command line is there for all to see.
	c.Credentials.KeyJSON = os.Getenv("YANDEX_CLOUD_SERVICE_ACCOUNT_JSON")
	c.Credentials.AccessToken = os.Getenv("YANDEX_CLOUD_ACCESS_TOKEN")

	host, _, err := net.SplitHostPort(c.Endpoint)
	isHostAndPort := err == nil && host != "" && !strings.Contains(c.Endpoint, "/")
	return errors.Join(
		cli.CheckPath("--service-account-key-file", c.Credentials.KeyFile),
		cli.CheckPath("--credentials-dir", c.Credentials.Dir),
		cli.Require(!c.Plaintext || c.Endpoint != "", "--plaintext", "--endpoint with it, so that no token goes to the real cloud without TLS"),
		cli.Require(c.Endpoint == "" || isHostAndPort, "--endpoint", "host:port, with no scheme"),
		checkFolders("--folder-id", c.folderIDs),
	)
}

func checkFolders(source string, folders []string) error {
	var faults []error
	for _, folder := range folders {
		want := fmt.Sprintf("a folder's ID, as `yc resource-manager folder list` shows it, not %.24q", folder)
		faults = append(faults, cli.Require(providerid.ValidPart(folder), source, want))
	}
	return errors.Join(faults...)
}

// HasSeveralFolders reports whether --folder-id names more than one.
func (c *Config) HasSeveralFolders() bool { return len(c.folderIDs) > 1 }
