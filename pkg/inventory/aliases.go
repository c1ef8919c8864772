package inventory

import "github.com/yc-node/yc-node/pkg/cloudapi"

// These are package cloudapi's, so that a user of this package need not import it.
type (
	// Options configure a Client.
	Options = cloudapi.Options
	// Credentials says where a credential may be.
	Credentials = cloudapi.Credentials
	// Credential describes a credential, without its secret.
	Credential = cloudapi.Credential
	// Kind is a kind of credential.
	Kind = cloudapi.Kind
	// Error is a failure, with its likely fix.
	Error = cloudapi.Error
)

// The kinds of credential.
const (
	ServiceAccountKey = cloudapi.ServiceAccountKey
	IAMToken          = cloudapi.IAMToken
	OAuthToken        = cloudapi.OAuthToken
	VMServiceAccount  = cloudapi.VMServiceAccount
)
