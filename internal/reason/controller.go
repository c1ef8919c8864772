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

	RoutesUpdated Reason = "RoutesUpdated"
	RouteCreated  Reason = "RouteCreated"

	BalancerCreated  Reason = "BalancerCreated"
	BalancerAdopted  Reason = "BalancerAdopted"
	BalancerUpdated  Reason = "BalancerUpdated"
	BalancerDeleted  Reason = "BalancerDeleted"
	AddressPublished Reason = "AddressPublished"
	ServiceUpdated   Reason = "ServiceUpdated"
	TargetsUpdated   Reason = "TargetsUpdated"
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

	RouteFailed Reason = "RouteFailed"
	RouteLost   Reason = "RouteLost"

	ServiceRefused Reason = "ServiceRefused"
	BalancerFailed Reason = "BalancerFailed"
	BalancerLeft   Reason = "BalancerLeft"
	AddressKept    Reason = "AddressKept"
	AddressChanged Reason = "AddressChanged"
	TargetSkipped  Reason = "TargetSkipped"
)

// Controller returns the controller's reasons.
func Controller() Catalogue {
	return Catalogue{
		Normal: []Reason{
			CertificateApproved, VMStarted, VMLeftStopped,
			RebootQueued, DrainStarted, PodDeleted, VMRestarted, RebootFinished, RebootCanceled,
			RoutesUpdated, RouteCreated,
			BalancerCreated, BalancerAdopted, BalancerUpdated, BalancerDeleted, AddressPublished, ServiceUpdated, TargetsUpdated,
		},
		Warning: []Reason{
			ListingFailed, ListingUnbelievable, ListingEmpty, ReadFailed, WriteFailed, CertificateExpiring, NodeNotTied,
			CertificatePending, NoCapacity, StartFailed,
			DrainBlocked, DrainTimedOut, RestartFailed, BootTimedOut, RepairFailed, QueueUnreadable,
			RouteFailed, RouteLost,
			ServiceRefused, BalancerFailed, BalancerLeft, AddressKept, AddressChanged, TargetSkipped,
		},
		OnRecord: []Reason{VMRestarted, BalancerDeleted},
	}
}
