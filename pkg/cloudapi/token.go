package cloudapi

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	iampb "github.com/yandex-cloud/go-genproto/yandex/cloud/iam/v1"
	"github.com/yandex-cloud/go-sdk/v2/credentials"
	"golang.org/x/sync/singleflight"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/yc-node/yc-node/pkg/metadata"
)

const (
	// longestUse is how often Yandex advises to get a new IAM token.
	longestUse = time.Hour
	// issueTimeout is half a call's time, which leaves the rest for the call itself.
	issueTimeout = callTimeout / 2
)

// tokens keeps an IAM token fresh. The SDK's own cache would use a token to its
// last instant, keep one that the cloud has rejected, and never see a new key.
type tokens struct {
	// renewals lets calls that are made together share one request for a token.
	renewals singleflight.Group

	mu                   sync.Mutex
	from                 secret
	token                string
	refreshAt, expiresAt time.Time
}

// token returns an IAM token, and the credential that it came from. A token that
// is still valid is renewed in the background, so a token service that hangs
// delays no call.
func (c *Conn) token(ctx context.Context, iam iampb.IamTokenServiceClient) (string, secret, error) {
	from, err := c.options.Credentials.find()
	if err != nil {
		return "", from, &Error{Cause: err.Error(), Fix: "Restore the credential."}
	}
	if from.Kind == IAMToken {
		return from.text, from, nil
	}
	token, isFresh := c.tokens.valid(from)
	if isFresh {
		return token, from, nil
	}
	renewal := c.tokens.renewals.DoChan(from.text, func() (any, error) {
		return c.renew(context.WithoutCancel(ctx), iam, from)
	})
	if token != "" {
		return token, from, nil
	}
	select {
	case <-ctx.Done():
		return "", from, explain(status.FromContextError(ctx.Err()).Err(), from, "")
	case result := <-renewal:
		return result.Val.(string), from, result.Err
	}
}

// valid returns the credential's token, or "" if there is none or it has expired.
func (t *tokens) valid(from secret) (token string, isFresh bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	now := time.Now()
	if t.from != from || !now.Before(t.expiresAt) {
		return "", false
	}
	return t.token, now.Before(t.refreshAt)
}

func (c *Conn) renew(ctx context.Context, iam iampb.IamTokenServiceClient, from secret) (string, error) {
	asked := time.Now()
	token, lifetime, err := c.issue(ctx, iam, from)
	if err != nil {
		return "", err
	}
	t := &c.tokens
	t.mu.Lock()
	defer t.mu.Unlock()
	t.from = from
	t.token = token
	t.refreshAt = asked.Add(min(lifetime/2, longestUse))
	t.expiresAt = asked.Add(lifetime)
	return token, nil
}

// drop forgets a token that the cloud has rejected.
func (t *tokens) drop(token string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.token == token {
		t.refreshAt, t.expiresAt = time.Time{}, time.Time{}
	}
}

func (c *Conn) issue(ctx context.Context, iam iampb.IamTokenServiceClient, from secret) (string, time.Duration, error) {
	ctx, cancel := context.WithTimeout(ctx, issueTimeout)
	defer cancel()
	if from.Kind == VMServiceAccount {
		token, lifetime, err := c.options.Metadata.Token(ctx)
		if err == nil {
			return token, lifetime, nil
		}
		fix := "Fix the metadata service, or supply a service account key."
		if errors.Is(err, metadata.ErrNoServiceAccount) {
			fix = "Attach a service account with the role compute.auditor to the VM, or supply a key."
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
