package reason

// The controller's changes.
const (
	CertificateApproved Reason = "CertificateApproved"

	VMStarted     Reason = "VMStarted"
	VMLeftStopped Reason = "VMLeftStopped"

	RebootQueued   Reason = "RebootQueued"
	DrainStarted   Reason = "DrainStarted"
	PodDeleted     Reason = "PodDeleted"
	VMRestarted    Reason = "VMRestarted"
	RebootFinished Reason = "RebootFinished"
	RebootCanceled Reason = "RebootCanceled"
)

// The controller's warnings.
const (
	ReadFailed  Reason = "ReadFailed"
	NodeNotTied Reason = "NodeNotTied"

	CertificatePending Reason = "CertificatePending"

	NoCapacity  Reason = "NoCapacity"
	StartFailed Reason = "StartFailed"

	DrainBlocked    Reason = "DrainBlocked"
	DrainTimedOut   Reason = "DrainTimedOut"
	RestartFailed   Reason = "RestartFailed"
	BootTimedOut    Reason = "BootTimedOut"
	RepairFailed    Reason = "RepairFailed"
	QueueUnreadable Reason = "QueueUnreadable"
)

// Controller returns the controller's reasons.
func Controller() Catalogue {
	return Catalogue{
		Normal: []Reason{
			CertificateApproved, VMStarted, VMLeftStopped,
			RebootQueued, DrainStarted, PodDeleted, VMRestarted, RebootFinished, RebootCanceled,
		},
		Warning: []Reason{
			ListingFailed, ListingUnbelievable, ListingEmpty, ReadFailed, WriteFailed, CertificateExpiring, NodeNotTied,
			CertificatePending, NoCapacity, StartFailed,
			DrainBlocked, DrainTimedOut, RestartFailed, BootTimedOut, RepairFailed, QueueUnreadable,
		},
		OnRecord: []Reason{VMRestarted},
	}
}
