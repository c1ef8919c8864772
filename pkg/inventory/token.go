package inventory

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	iampb "github.com/yandex-cloud/go-genproto/yandex/cloud/iam/v1"
	"github.com/yandex-cloud/go-sdk/v2/credentials"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/yc-node/yc-node/pkg/metadata"
)

// longestUse is how often Yandex advises to get a new IAM token.
const longestUse = time.Hour

// tokens keeps an IAM token fresh. The SDK's own cache would use a token to its
// last instant, keep one that the cloud has rejected, and never see a new key.
type tokens struct {
	mu                   sync.Mutex
	from                 secret
	token                string
	refreshAt, expiresAt time.Time
}

// token returns an IAM token, and the credential that it came from.
func (c *Client) token(ctx context.Context, iam iampb.IamTokenServiceClient) (string, secret, error) {
	from, err := c.options.Credentials.find()
	if err != nil {
		return "", from, &Error{Cause: err.Error(), Fix: "Restore the credential."}
	}
	if from.Kind == IAMToken {
		return from.text, from, nil
	}
	t := &c.tokens
	t.mu.Lock()
	defer t.mu.Unlock()
	now := time.Now()
	if t.from == from && now.Before(t.refreshAt) {
		return t.token, from, nil
	}
	token, lifetime, err := c.issue(ctx, iam, from)
	if err != nil {
		if t.from == from && time.Now().Before(t.expiresAt) {
			return t.token, from, nil
		}
		return "", from, err
	}
	t.from, t.token, t.refreshAt, t.expiresAt = from, token, now.Add(min(lifetime/2, longestUse)), now.Add(lifetime)
	return token, from, nil
}

// drop forgets a token that the cloud has rejected.
func (t *tokens) drop(token string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.token == token {
		t.refreshAt, t.expiresAt = time.Time{}, time.Time{}
	}
}

func (c *Client) issue(ctx context.Context, iam iampb.IamTokenServiceClient, from secret) (string, time.Duration, error) {
	// Half the call's time, which leaves some for a token that is still valid.
	ctx, cancel := context.WithTimeout(ctx, callTimeout/2)
	defer cancel()
	if from.Kind == VMServiceAccount {
		token, lifetime, err := c.options.Metadata.Token(ctx)
		if err == nil {
			return token, lifetime, nil
		}
		fix := "Mend the metadata service, or give the pruner a service account key."
		if errors.Is(err, metadata.ErrNoServiceAccount) {
			fix = "Attach a service account with the role compute.auditor to the VM, or give the pruner a key."
		}
		return "", 0, &Error{Cause: "no token from the metadata service: " + err.Error(), Fix: fix}
	}

	exchangeable, err := from.exchangeable()
	var proof *credentials.CredentialsTokenRequest
	if err == nil {
		proof, err = exchangeable.IAMTokenRequest()
	}
	if err != nil {
		return "", 0, &Error{Cause: err.Error(), Fix: "Replace the credential."}
	}
	request := &iampb.CreateIamTokenRequest{Identity: &iampb.CreateIamTokenRequest_Jwt{Jwt: proof.Token}}
	if from.Kind == OAuthToken {
		request.Identity = &iampb.CreateIamTokenRequest_YandexPassportOauthToken{YandexPassportOauthToken: proof.Token}
	}
	reply, err := iam.Create(ctx, request)
	c.options.OnCall("CreateToken", status.Code(err).String())
	if err != nil {
		failure := explain(err, from, proof.Token)
		failure.Cause = "exchanging the credential for an IAM token: " + failure.Cause
		if code := status.Code(err); code == codes.NotFound || code == codes.InvalidArgument || code == codes.PermissionDenied {
			failure.Fix = rejectedFix(from.Credential)
		}
		return "", 0, failure
	}
	return reply.GetIamToken(), time.Until(reply.GetExpiresAt().AsTime()), nil
}

func rejectedFix(c Credential) string {
	switch c.Kind {
	case IAMToken:
		return fmt.Sprintf("The cloud rejects %s. It has probably expired, as each does within 12 hours: use a service account key instead.", c)
	case ServiceAccountKey:
		return fmt.Sprintf("The cloud rejects %s. Check that the key has not been deleted and that this machine's clock is right, or create a new key.", c)
	default:
		return fmt.Sprintf("The cloud rejects %s. It may have expired or been revoked: replace it.", c)
	}
}
