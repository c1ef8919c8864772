// Package reason is the catalogue of what yc-node tells operators. A reason is
// public: it appears in Events, logs and metrics, and never changes.
package reason

import "slices"

// Reason names one kind of change or trouble.
type Reason string

// The agent's changes.
const (
	NodeInitialized  Reason = "NodeInitialized"
	AddressesUpdated Reason = "AddressesUpdated"
	NodeUpdated      Reason = "NodeUpdated"
	GateWaiting      Reason = "GateWaiting"
	GatesPassed      Reason = "GatesPassed"
	MaintenanceEnded Reason = "MaintenanceEnded"
)

// The agent's warnings.
const (
	MaintenanceAnnounced Reason = "MaintenanceAnnounced"
	MetadataUnavailable  Reason = "MetadataUnavailable"
	ProviderIDMismatch   Reason = "ProviderIDMismatch"
	NodeIPNotFound       Reason = "NodeIPNotFound"
	NoInternalAddress    Reason = "NoInternalAddress"
	WritesUndone         Reason = "WritesUndone"
	DeclarationSkipped   Reason = "DeclarationSkipped"
	TaintNotApplied      Reason = "TaintNotApplied"
	RemovalRefused       Reason = "RemovalRefused"
	ConfigInvalid        Reason = "ConfigInvalid"
	RecordUnreadable     Reason = "RecordUnreadable"
)

// The pruner's changes.
const (
	VMMissing                Reason = "VMMissing"
	NodeDeleted              Reason = "NodeDeleted"
	ShutdownTaintAdded       Reason = "ShutdownTaintAdded"
	ShutdownTaintRemoved     Reason = "ShutdownTaintRemoved"
	OutOfServiceTaintAdded   Reason = "OutOfServiceTaintAdded"
	OutOfServiceTaintRemoved Reason = "OutOfServiceTaintRemoved"
	NodeLabeled              Reason = "NodeLabeled"
)

// The pruner's warnings.
const (
	ListingFailed         Reason = "ListingFailed"
	ListingUnbelievable   Reason = "ListingUnbelievable"
	ListingEmpty          Reason = "ListingEmpty"
	ProviderIDInvalid     Reason = "ProviderIDInvalid"
	KubeletAliveWithoutVM Reason = "KubeletAliveWithoutVM"
	VMInAnotherFolder     Reason = "VMInAnotherFolder"
	LookupFailed          Reason = "LookupFailed"
	LeaseUnreadable       Reason = "LeaseUnreadable"
	BudgetExhausted       Reason = "BudgetExhausted"
	PruningPaused         Reason = "PruningPaused"
	NodeUninitialized     Reason = "NodeUninitialized"
)

// WriteFailed is a warning of both programs.
const WriteFailed Reason = "WriteFailed"

// Catalogue holds one program's reasons, by the type of their Events.
type Catalogue struct {
	Normal, Warning []Reason
}

// IsWarning reports whether r needs a person's attention.
func (c Catalogue) IsWarning(r Reason) bool { return slices.Contains(c.Warning, r) }

// Agent returns the agent's reasons.
func Agent() Catalogue {
	return Catalogue{
		Normal: []Reason{NodeInitialized, AddressesUpdated, NodeUpdated, GateWaiting, GatesPassed, MaintenanceEnded},
		Warning: []Reason{
			MaintenanceAnnounced, MetadataUnavailable, ProviderIDMismatch, NodeIPNotFound, NoInternalAddress, WritesUndone,
			DeclarationSkipped, TaintNotApplied, RemovalRefused, ConfigInvalid, RecordUnreadable, WriteFailed,
		},
	}
}

// Pruner returns the pruner's reasons.
func Pruner() Catalogue {
	return Catalogue{
		Normal: []Reason{
			VMMissing, NodeDeleted, ShutdownTaintAdded, ShutdownTaintRemoved,
			OutOfServiceTaintAdded, OutOfServiceTaintRemoved, NodeLabeled,
		},
		Warning: []Reason{
			ListingFailed, ListingUnbelievable, ListingEmpty, ProviderIDInvalid, KubeletAliveWithoutVM, VMInAnotherFolder,
			LookupFailed, LeaseUnreadable, BudgetExhausted, PruningPaused, NodeUninitialized, WriteFailed,
		},
	}
}
