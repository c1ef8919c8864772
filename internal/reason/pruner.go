package reason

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
	BootNotRecorded       Reason = "BootNotRecorded"
)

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
			CertificateExpiring, BootNotRecorded,
		},
		OnRecord: []Reason{NodeDeleted, OutOfServiceTaintAdded},
	}
}
