// Package providerid owns every spelling of a Yandex Cloud provider ID.
package providerid

import (
	"errors"
	"fmt"
	"strings"
)

const (
	scheme = "yandex://"
	// maxPart is the length of the longest VM name. IDs are shorter.
	maxPart = 63
)

// ErrForeign means that a provider ID is empty or another provider's.
var ErrForeign = errors.New("not a Yandex Cloud provider ID")

// ID names a VM: by InstanceID, or in the older form by Folder, Zone and Name.
type ID struct {
	InstanceID string

	Folder, Zone, Name string
}

// ByName reports whether the ID is in the older form, which lacks the VM's ID.
func (id ID) ByName() bool { return id.InstanceID == "" }

// String returns the ID as spec.providerID spells it.
func (id ID) String() string {
	if id.ByName() {
		return scheme + id.Folder + "/" + id.Zone + "/" + id.Name
	}
	return scheme + id.InstanceID
}

// Parse reads yandex://<instance id> or yandex://<folder>/<zone>/<name>.
func Parse(providerID string) (ID, error) {
	rest, ours := strings.CutPrefix(providerID, scheme)
	if !ours {
		return ID{}, ErrForeign
	}
	if ValidPart(rest) {
		return ID{InstanceID: rest}, nil
	}
	if p := strings.SplitN(rest, "/", 3); len(p) == 3 && ValidPart(p[0]) && ValidPart(p[1]) && ValidPart(p[2]) {
		return ID{Folder: p[0], Zone: p[1], Name: p[2]}, nil
	}
	return ID{}, fmt.Errorf("providerID %.100q is neither %s<instance id> nor %[2]s<folder>/<zone>/<name>", providerID, scheme)
}

// ValidPart reports whether s can be a cloud ID, a zone or a VM's name. A
// valid part needs no quoting in a provider ID or in a Compute API filter.
func ValidPart(s string) bool {
	return s != "" && len(s) <= maxPart && !strings.ContainsFunc(s, func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < '0' || r > '9') && r != '-' && r != '_'
	})
}
