package metadata

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"path"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/validate/content"

	"github.com/yc-node/yc-node/pkg/providerid"
)

// Maintenance is the host maintenance that is announced for a VM. It is empty
// where the reply does not say.
type Maintenance string

// The announcements that Yandex Cloud documents.
const (
	NoMaintenance Maintenance = "NONE"
	Migration     Maintenance = "MIGRATE_ON_HOST_MAINTENANCE"
	Termination   Maintenance = "TERMINATE_ON_HOST_MAINTENANCE"
)

// Instance is what a VM's metadata says about it. Of the user's own keys, which
// hold secrets, it keeps only those that are addressed to the agent.
type Instance struct {
	ID   string
	Name string
	Zone string
	// FolderID is empty, and Labels unknown, where the reply has no vendor part.
	FolderID string
	Labels   map[string]string
	// NICs are in the VM's order. There is at least one.
	NICs        []NIC
	Maintenance Maintenance
	// NodeLabels, NodeTaints and NodeBootTaints are the keys k8s-node-labels,
	// k8s-node-taints and k8s-node-boot-taints. With NoAttributes, the reply lacked
	// the user's keys, and they are unknown.
	NodeLabels, NodeTaints string
	NoAttributes           bool
	NodeBootTaints         string
}

// NIC is one network interface of a VM.
type NIC struct {
	MAC       string
	SubnetID  string
	IP        netip.Addr
	PublicIPs []netip.Addr
}

// Region returns the zone without its last part.
func (i Instance) Region() string {
	if cut := strings.LastIndexByte(i.Zone, '-'); cut > 0 {
		return i.Zone[:cut]
	}
	return i.Zone
}

type instanceJSON struct {
	ID               string  `json:"id"`
	Name             string  `json:"name"`
	Zone             string  `json:"zone"`
	MaintenanceEvent string  `json:"maintenanceEvent"`
	NICs             nicList `json:"networkInterfaces"`
	Attributes       *struct {
		NodeLabels     string `json:"k8s-node-labels"`
		NodeTaints     string `json:"k8s-node-taints"`
		NodeBootTaints string `json:"k8s-node-boot-taints"`
	} `json:"attributes"`
	Vendor struct {
		FolderID string            `json:"folderId"`
		Labels   map[string]string `json:"labels"`
	} `json:"vendor"`
}

type nicJSON struct {
	IP            string `json:"ip"`
	MAC           string `json:"mac"`
	Network       string `json:"network"`
	AccessConfigs []struct {
		ExternalIP string `json:"externalIp"`
	} `json:"accessConfigs"`
}

// nicList takes both ways in which JSON can show a gap in the NICs' numbers: a
// null in an array, or an object keyed by number.
type nicList []*nicJSON

func (l *nicList) UnmarshalJSON(data []byte) error {
	if !bytes.HasPrefix(data, []byte("{")) {
		return json.Unmarshal(data, (*[]*nicJSON)(l))
	}
	var byNumber map[int]*nicJSON
	if err := json.Unmarshal(data, &byNumber); err != nil {
		return err
	}
	for _, number := range slices.Sorted(maps.Keys(byNumber)) {
		*l = append(*l, byNumber[number])
	}
	return nil
}

// ParseInstance reads the recursive JSON of instance/. It refuses a reply that
// is not whole, and its errors never quote the user's own keys.
func ParseInstance(reply []byte) (Instance, error) {
	var raw instanceJSON
	if err := json.Unmarshal(reply, &raw); err != nil {
		if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
			return Instance{}, fmt.Errorf("the reply is JSON of another shape than a VM's metadata, at %q", wrong.Field)
		}
		return Instance{}, errors.New("the reply is not JSON, or is cut short; check that --metadata-url names the metadata service")
	}
	instance := Instance{
		ID:           raw.ID,
		Name:         raw.Name,
		FolderID:     raw.Vendor.FolderID,
		Labels:       raw.Vendor.Labels,
		Maintenance:  Maintenance(raw.MaintenanceEvent),
		NoAttributes: raw.Attributes == nil,
	}
	if raw.Attributes != nil {
		instance.NodeLabels = raw.Attributes.NodeLabels
		instance.NodeTaints = raw.Attributes.NodeTaints
		instance.NodeBootTaints = raw.Attributes.NodeBootTaints
	}
	if !strings.HasSuffix(raw.Zone, "/") {
		instance.Zone = path.Base(raw.Zone)
	}
	switch {
	case !providerid.ValidPart(instance.ID):
		return Instance{}, errors.New("the reply has no valid instance ID")
	case !isLabelValue(instance.Zone) || !isLabelValue(instance.Region()):
		return Instance{}, errors.New("the reply has no valid zone")
	case instance.FolderID != "" && !providerid.ValidPart(instance.FolderID):
		return Instance{}, errors.New("the reply's folder ID is not valid")
	}
	for number, rawNIC := range raw.NICs {
		if rawNIC == nil {
			continue
		}
		nic, err := rawNIC.parse()
		if err != nil {
			return Instance{}, fmt.Errorf("the reply's network interface %d %w", number, err)
		}
		instance.NICs = append(instance.NICs, nic)
	}
	if len(instance.NICs) == 0 {
		return Instance{}, errors.New("the reply has no network interface, and so no address")
	}
	return instance, nil
}

func (raw *nicJSON) parse() (NIC, error) {
	ip, ok := parseAddress(raw.IP)
	if !ok {
		return NIC{}, errors.New("has no valid address")
	}
	nic := NIC{MAC: strings.ToLower(raw.MAC), SubnetID: raw.Network, IP: ip}
	for _, access := range raw.AccessConfigs {
		if access.ExternalIP == "" {
			continue
		}
		public, ok := parseAddress(access.ExternalIP)
		if !ok {
			return NIC{}, errors.New("has a public address that is not valid")
		}
		nic.PublicIPs = append(nic.PublicIPs, public)
	}
	return nic, nil
}

func parseAddress(text string) (netip.Addr, bool) {
	ip, err := netip.ParseAddr(text)
	return ip.Unmap(), err == nil && ip.Zone() == "" && !ip.Unmap().IsUnspecified()
}

func isLabelValue(text string) bool { return text != "" && len(content.IsLabelValue(text)) == 0 }
