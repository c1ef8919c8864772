package listing

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"

	"github.com/yc-node/yc-node/pkg/keys"
	"github.com/yc-node/yc-node/pkg/providerid"
)

// Identity is the VM that a Node names. The zero value names none.
type Identity struct {
	// InstanceID is empty for an older providerID that the agent has not completed.
	InstanceID string
	// NamedFolder and VMName are those of an older providerID.
	NamedFolder, VMName string
	// Folder is the one that the Node records, if it does.
	Folder string
}

// IdentityOf reads a Node's providerID and annotations. The error is that of
// providerid.Parse.
func IdentityOf(node *corev1.Node) (Identity, error) {
	id, err := providerid.Parse(node.Spec.ProviderID)
	if err != nil {
		return Identity{}, err
	}
	identity := Identity{
		InstanceID:  id.InstanceID,
		NamedFolder: id.Folder,
		VMName:      id.Name,
		Folder:      cmp.Or(node.Annotations[keys.AnnotationFolderID], id.Folder),
	}
	recordedID := node.Annotations[keys.AnnotationInstanceID]
	if id.ByName() && providerid.ValidPart(recordedID) {
		identity.InstanceID = recordedID
	}
	return identity, nil
}

// NamesVM is false for a Node with no providerID, another provider's or a malformed one.
func (id Identity) NamesVM() bool { return id.VM() != "" }

// VM names the VM for people.
func (id Identity) VM() string { return cmp.Or(id.InstanceID, id.VMName) }
