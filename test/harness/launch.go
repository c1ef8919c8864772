package harness

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/yc-node/yc-node/test/fakecloud"
)

// The names of the programs, which also begin their User-Agents.
const (
	AgentName      = "yc-node-agent"
	PrunerName     = "yc-node-pruner"
	ControllerName = "yc-node-controller"
)

// PrunerHostFolder holds the VM that a pruner runs on by default, apart from
// the Nodes' VMs so that it is in no listing.
const PrunerHostFolder = "b1g0example00control"

// Launch says how to run one of our programs. The zero value runs the daemon,
// built with the race detector, as a user with just the rights that it needs.
//
// The program always gets the fake's --metadata-url and --endpoint, and a daemon
// a free --listen-address, unless Args have them. Its other settings come in
// KUBECONFIG, NODE_NAME and YANDEX_CLOUD_FOLDER_ID, which Env and Args override.
type Launch struct {
	Binary     string   // a path, in place of the race build
	Command    string   // "doctor" or "plan"
	Args       []string // after the harness's own
	Env        []string // KEY=value
	Unset      []string // variables of the harness's to leave out
	Wrapper    []string // a command that ends by executing the program, such as unshare
	Kubeconfig string   // a path
	// NodeName is the agent's Node. The default is its VM's name.
	NodeName string
	// Network, if set, is the namespace that the agent runs in.
	Network *Network
	// Host is the pruner's VM, which then gives it its folder and service account.
	// The default is a new VM of fakecloud.DefaultAccount, told to list fakecloud.DefaultFolder.
	Host *fakecloud.VM
}

// StartAgent runs the agent on a VM. It does not wait for readiness.
func (c *Cluster) StartAgent(ctx context.Context, vm *fakecloud.VM, launch Launch) (*Program, error) {
	node := cmp.Or(launch.NodeName, vm.Name(), vm.ID())
	identity, err := c.AgentIdentity(node)
	if err != nil {
		return nil, err
	}
	return c.startProgram(ctx, setting{name: AgentName, host: vm, identity: identity, env: []string{"NODE_NAME=" + node}}, launch)
}

// StartPruner runs the pruner against a cloud. It does not wait for readiness.
func (c *Cluster) StartPruner(ctx context.Context, cloud *fakecloud.Cloud, launch Launch) (*Program, error) {
	identity, err := c.PrunerIdentity()
	if err != nil {
		return nil, err
	}
	return c.startCentral(ctx, PrunerName, identity, cloud, launch)
}

// StartController runs the controller against a cloud, as an administrator unless
// the Launch has a Kubeconfig. It does not wait for readiness.
func (c *Cluster) StartController(ctx context.Context, cloud *fakecloud.Cloud, launch Launch) (*Program, error) {
	identity, err := c.User(ControllerName, "system:masters")
	if err != nil {
		return nil, err
	}
	return c.startCentral(ctx, ControllerName, identity, cloud, launch)
}

func (c *Cluster) startCentral(ctx context.Context, name string, identity Identity, cloud *fakecloud.Cloud, launch Launch) (*Program, error) {
	s := setting{name: name, host: launch.Host, identity: identity, flags: []string{"--endpoint=" + cloud.Endpoint()}}
	if s.host == nil {
		s.host = cloud.AddVM(fakecloud.Spec{Folder: PrunerHostFolder, ServiceAccount: fakecloud.DefaultAccount})
		s.env = append(s.env, "YANDEX_CLOUD_FOLDER_ID="+fakecloud.DefaultFolder)
	}
	if ca := cloud.CACertificate(); ca != nil {
		path, err := c.WriteFile("cloud-ca.crt", ca)
		if err != nil {
			return nil, err
		}
		s.env = append(s.env, "SSL_CERT_FILE="+path)
	} else {
		s.flags = append(s.flags, "--plaintext")
	}
	return c.startProgram(ctx, s, launch)
}

// setting is what the harness gives a program unless the Launch says otherwise.
type setting struct {
	name       string
	host       *fakecloud.VM
	identity   Identity
	flags, env []string
}

func (c *Cluster) startProgram(ctx context.Context, s setting, launch Launch) (_ *Program, err error) {
	if launch.Binary == "" {
		launch.Binary, err = c.tool(ctx, s.name)
		if err != nil {
			return nil, err
		}
	}
	if launch.Kubeconfig == "" {
		launch.Kubeconfig, err = c.Kubeconfig(s.identity)
		if err != nil {
			return nil, err
		}
	}
	metadataURL, err := s.host.MetadataURL()
	if err != nil {
		return nil, err
	}
	if launch.Network != nil {
		metadataURL, launch.Wrapper = "http://"+networkMetadataHost, append(launch.Network.enter(), launch.Wrapper...)
	}
	s.flags = append(s.flags, "--metadata-url="+metadataURL)
	if launch.Command == "" {
		address, err := c.FreeAddress()
		if err != nil {
			return nil, err
		}
		if launch.Network != nil {
			address = launch.Network.listenAddress
		}
		s.flags = append(s.flags, "--listen-address="+address)
	} else {
		// The agent's plan and doctor would ask whatever listens at the default address.
		s.env = append(s.env, "YC_NODE_LISTEN_ADDRESS=")
	}
	command, err := launch.commandLine(s.flags)
	if err != nil {
		return nil, err
	}

	env := slices.DeleteFunc(append(s.env, "KUBECONFIG="+launch.Kubeconfig), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return slices.Contains(launch.Unset, name)
	})
	env = append(env,
		"PATH="+os.Getenv("PATH"),
		"GORACE=atexit_sleep_ms=0",
		// These two keep libraries' defaults from reaching the real machine.
		"YC_METADATA_ADDR="+strings.TrimPrefix(metadataURL, "http://"),
		"DBUS_SYSTEM_BUS_ADDRESS=unix:path="+c.path("no-bus"),
	)
	process, err := c.StartProcess(append(env, launch.Env...), command[0], command[1:]...)
	if err != nil {
		return nil, err
	}
	process.name = s.name
	address, _ := flagValue(command, "--listen-address")
	return &Program{Process: process, Address: address, Kubeconfig: launch.Kubeconfig}, nil
}

// commandLine adds those of the harness's flags that Args lack.
func (l Launch) commandLine(flags []string) ([]string, error) {
	for _, name := range []string{"--metadata-url", "--endpoint"} {
		if value, given := flagValue(l.Args, name); given && !onLoopback(value) {
			return nil, fmt.Errorf("%s=%s could reach a real service: even a bad value must name 127.0.0.1", name, value)
		}
	}
	command := append(slices.Clone(l.Wrapper), l.Binary)
	if l.Command != "" {
		command = append(command, l.Command)
	}
	for _, flag := range flags {
		name, _, _ := strings.Cut(flag, "=")
		if _, given := flagValue(l.Args, name); !given {
			command = append(command, flag)
		}
	}
	return append(command, l.Args...), nil
}

// onLoopback reads the address loosely, since a spec may have spoiled it on purpose.
func onLoopback(address string) bool {
	if _, rest, hasScheme := strings.Cut(address, "://"); hasScheme {
		address = rest
	}
	host, _, _ := strings.Cut(address, "/")
	host, _, _ = strings.Cut(host, ":")
	return strings.TrimSpace(host) == "127.0.0.1" && !strings.Contains(address, "@")
}

// flagValue returns the last value of "--name=value" or "--name value".
func flagValue(args []string, name string) (value string, given bool) {
	for i, arg := range args {
		if rest, found := strings.CutPrefix(arg, name+"="); found {
			value, given = rest, true
		} else if arg == name {
			value, given = strings.Join(args[i+1:min(i+2, len(args))], ""), true
		}
	}
	return value, given
}
