package reason

// The agent's changes.
const (
	NodeInitialized   Reason = "NodeInitialized"
	AddressesUpdated  Reason = "AddressesUpdated"
	NodeUpdated       Reason = "NodeUpdated"
	GateWaiting       Reason = "GateWaiting"
	GatesPassed       Reason = "GatesPassed"
	RebootRequired    Reason = "RebootRequired"
	RebootNotRequired Reason = "RebootNotRequired"
	MaintenanceEnded  Reason = "MaintenanceEnded"
)

// The agent's warnings.
const (
	MaintenanceAnnounced Reason = "MaintenanceAnnounced"
	MetadataUnavailable  Reason = "MetadataUnavailable"
	ProviderIDMismatch   Reason = "ProviderIDMismatch"
	NodeIPNotFound       Reason = "NodeIPNotFound"
	NoInternalAddress    Reason = "NoInternalAddress"
	WritesUndone         Reason = "WritesUndone"
	ValueFlapping        Reason = "ValueFlapping"
	DeclarationSkipped   Reason = "DeclarationSkipped"
	TaintNotApplied      Reason = "TaintNotApplied"
	RemovalRefused       Reason = "RemovalRefused"
	ConfigInvalid        Reason = "ConfigInvalid"
	RecordUnreadable     Reason = "RecordUnreadable"
)

// Agent returns the agent's reasons.
func Agent() Catalogue {
	return Catalogue{
		Normal: []Reason{NodeInitialized, AddressesUpdated, NodeUpdated, GateWaiting, GatesPassed, MaintenanceEnded, RebootRequired, RebootNotRequired},
		Warning: []Reason{
			MaintenanceAnnounced, MetadataUnavailable, ProviderIDMismatch, NodeIPNotFound, NoInternalAddress, WritesUndone,
			DeclarationSkipped, TaintNotApplied, RemovalRefused, ConfigInvalid, RecordUnreadable, WriteFailed,
			ValueFlapping, CertificateExpiring,
		},
	}
}
