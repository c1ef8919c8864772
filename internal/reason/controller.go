package reason

// The controller's changes.
const (
	CertificateApproved Reason = "CertificateApproved"

	VMStarted     Reason = "VMStarted"
	VMLeftStopped Reason = "VMLeftStopped"

	RebootQueued   Reason = "RebootQueued"
	DrainStarted   Reason = "DrainStarted"
	DrainFinished  Reason = "DrainFinished"
	RepairStarted  Reason = "RepairStarted"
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
	ReadFailed            Reason = "ReadFailed"
	NodeNotTied           Reason = "NodeNotTied"
	WatchFailed           Reason = "WatchFailed"
	OperationStuck        Reason = "OperationStuck"
	SettingMatchesNothing Reason = "SettingMatchesNothing"
	OtherCCM              Reason = "OtherCCM"
	ClusterNameShared     Reason = "ClusterNameShared"

	CertificatePending Reason = "CertificatePending"

	NoCapacity  Reason = "NoCapacity"
	StartFailed Reason = "StartFailed"
	StartHeld   Reason = "StartHeld"

	RebootHeld      Reason = "RebootHeld"
	DrainBlocked    Reason = "DrainBlocked"
	DrainTimedOut   Reason = "DrainTimedOut"
	RestartFailed   Reason = "RestartFailed"
	BootTimedOut    Reason = "BootTimedOut"
	RepairFailed    Reason = "RepairFailed"
	QueueUnreadable Reason = "QueueUnreadable"

	RouteFailed Reason = "RouteFailed"
	RouteLost   Reason = "RouteLost"

	ServiceRefused   Reason = "ServiceRefused"
	BalancerFailed   Reason = "BalancerFailed"
	BalancerLeft     Reason = "BalancerLeft"
	AddressKept      Reason = "AddressKept"
	AddressChanged   Reason = "AddressChanged"
	TargetSkipped    Reason = "TargetSkipped"
	TargetKept       Reason = "TargetKept"
	NoHealthyTargets Reason = "NoHealthyTargets"
)

// Controller returns the controller's reasons.
func Controller() Catalogue {
	return Catalogue{
		Normal: []Reason{
			CertificateApproved, VMStarted, VMLeftStopped,
			RebootQueued, DrainStarted, DrainFinished, RepairStarted, PodDeleted, VMRestarted, RebootFinished, RebootCanceled,
			RoutesUpdated, RouteCreated,
			BalancerCreated, BalancerAdopted, BalancerUpdated, BalancerDeleted, AddressPublished, ServiceUpdated, TargetsUpdated,
		},
		Warning: []Reason{
			ListingFailed, ListingUnbelievable, ListingEmpty, ReadFailed, WriteFailed, CertificateExpiring, NodeNotTied,
			WatchFailed, OperationStuck, SettingMatchesNothing, OtherCCM, ClusterNameShared,
			CertificatePending, NoCapacity, StartFailed, StartHeld,
			RebootHeld, DrainBlocked, DrainTimedOut, RestartFailed, BootTimedOut, RepairFailed, QueueUnreadable,
			RouteFailed, RouteLost,
			ServiceRefused, BalancerFailed, BalancerLeft, AddressKept, AddressChanged, TargetSkipped, TargetKept, NoHealthyTargets,
		},
		OnRecord: []Reason{VMRestarted, BalancerDeleted},
	}
}
