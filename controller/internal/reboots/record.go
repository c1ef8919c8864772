package reboots

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/yc-node/yc-node/pkg/keys"

	"k8s.io/apimachinery/pkg/types"
)

const (
	// recordVersion is the format that this release writes. Every later release must read it.
	recordVersion = 1
	// A VM that was restarted within recentFor waits behind the others. At most
	// maxRecent are remembered, which keeps the record far below a ConfigMap's 1 MiB.
	recentFor = 24 * time.Hour
	maxRecent = 5000
)

// Cause is why a Node is rebooted.
type Cause string

// The causes.
const (
	Requested Cause = "annotation"
	Required  Cause = "condition"
	Repair    Cause = "repair"
)

// Phase is how far a reboot has come.
type Phase string

// The phases. Each is recorded before its first write is made.
const (
	Draining Phase = "draining"
	// Restarting means that the call may or may not have reached the cloud.
	Restarting Phase = "restarting"
	Booting    Phase = "booting"
)

// Reboot is one that is under way. A Node that only waits is not recorded.
type Reboot struct {
	Node  string    `json:"node"`
	UID   types.UID `json:"uid"`
	VM    string    `json:"vm"`
	Cause Cause     `json:"cause"`
	// Request is a digest of the annotation that the restart serves. One made later needs another.
	Request string `json:"request,omitempty"`

	Phase Phase     `json:"phase"`
	Since time.Time `json:"since"`
	// WasCordoned says that someone else had cordoned the Node, so it stays so.
	WasCordoned bool `json:"wasCordoned,omitempty"`

	// From Restarting on: the boot that is to end, the idempotency key, and the cloud's
	// time of the VM's newest operation before ours.
	BootID string    `json:"bootID,omitempty"`
	Key    string    `json:"key,omitempty"`
	After  time.Time `json:"after,omitzero"`
	// Operation is known from Booting on, unless the Node was seen to boot first.
	Operation string `json:"operation,omitempty"`
}

// Record is the queue's memory. It is a value: its methods return a changed copy.
type Record struct {
	Version int      `json:"version"`
	Reboots []Reboot `json:"reboots,omitempty"`
	// Restarted has the time of each VM's recent restart.
	Restarted map[string]time.Time `json:"restarted,omitempty"`
	// Unrepaired lists the VMs whose one repair did not help.
	Unrepaired []string `json:"unrepaired,omitempty"`
}

// ParseRecord reads the ConfigMap's text. An empty one is an empty Record.
func ParseRecord(text string) (Record, error) {
	text = strings.TrimSpace(strings.TrimPrefix(text, "\ufeff"))
	if text == "" {
		return Record{}, nil
	}
	var r Record
	err := json.Unmarshal([]byte(text), &r)
	switch {
	case r.Version > recordVersion:
		return Record{}, fmt.Errorf("it has format version %d, from a later release", r.Version)
	case err != nil, r.Version != recordVersion, slices.ContainsFunc(r.Reboots, Reboot.isMalformed):
		return Record{}, errors.New("it is not the JSON that the controller writes")
	}
	return r, nil
}

func (r Reboot) isMalformed() bool {
	knownCause := r.Cause == Requested || r.Cause == Required || r.Cause == Repair
	knownPhase := r.Phase == Draining || (r.Phase == Restarting || r.Phase == Booting) && r.Key != "" && r.BootID != ""
	return r.Node == "" || r.UID == "" || r.VM == "" || !knownCause || !knownPhase
}

// String returns the text that ParseRecord reads.
func (r Record) String() string {
	r.Version = recordVersion
	text, _ := json.Marshal(r) // These always encode.
	return string(text)
}

func (r Record) has(uid types.UID) bool {
	return slices.ContainsFunc(r.Reboots, func(reboot Reboot) bool { return reboot.UID == uid })
}

// with adds a reboot, or replaces that of the same Node.
func (r Record) with(reboot Reboot) Record {
	r = r.without(reboot.UID)
	r.Reboots = append(r.Reboots, reboot)
	return r
}

func (r Record) without(uid types.UID) Record {
	r.Reboots = slices.DeleteFunc(slices.Clone(r.Reboots), func(reboot Reboot) bool { return reboot.UID == uid })
	return r
}

func (r Record) withRestartOf(vm string, now time.Time) Record {
	recent := map[string]time.Time{vm: now.Truncate(time.Second)}
	newestFirst := slices.SortedFunc(maps.Keys(r.Restarted), func(a, b string) int { return r.Restarted[b].Compare(r.Restarted[a]) })
	for _, other := range newestFirst {
		if other != vm && now.Sub(r.Restarted[other]) < recentFor && len(recent) < maxRecent {
			recent[other] = r.Restarted[other]
		}
	}
	r.Restarted = recent
	return r
}

// requestOf returns a digest of a Node's request, which may be long, or "" if it has none.
func requestOf(node *corev1.Node) string {
	request, requested := node.Annotations[keys.AnnotationReboot]
	if !requested {
		return ""
	}
	sum := sha256.Sum256([]byte(request))
	return hex.EncodeToString(sum[:8])
}
