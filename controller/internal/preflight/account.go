package preflight

import (
	"context"

	"github.com/yc-node/yc-node/controller/internal/cloud"
	"github.com/yc-node/yc-node/pkg/cloudapi"
)

// Account is whose roles are checked.
type Account struct {
	// id is empty where unknown says why.
	id      string
	unknown *obstacle
}

// FindAccount returns the account behind the credential. The API has no call that tells a caller who it is.
func FindAccount(ctx context.Context, api *cloud.Cloud, options cloudapi.Options) Account {
	if id := options.Credentials.KeyAccount(); id != "" {
		return Account{id: id}
	}
	credential, err := options.Credentials.Check()
	if err != nil || credential.Kind != cloudapi.VMServiceAccount {
		return Account{unknown: &obstacle{"a token does not say whose it is", "To have it checked, run doctor with the controller's key, as in its pod."}}
	}
	instance, err := options.Metadata.Instance(ctx)
	if err != nil {
		return Account{unknown: unreadable("this VM's ID", "its folder", err)}
	}
	id, err := api.AccountOfVM(ctx, instance.ID)
	if err != nil {
		return Account{unknown: unreadable("which service account this VM has", "the folder of the VM "+instance.ID, err)}
	}
	return Account{id: id}
}
