package cloudapi

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/yandex-cloud/go-sdk/v2/credentials"
	"github.com/yandex-cloud/go-sdk/v2/pkg/iamkey"
)

// Credentials says where a credential may be. The first match is used: a key, a
// token, and then the VM's service account. Files are read anew for every call,
// so one that is rotated takes effect at once.
type Credentials struct {
	// KeyFile and KeyJSON hold a service account's authorized key.
	KeyFile, KeyJSON string
	// AccessToken is an IAM token or an OAuth token.
	AccessToken string
	// Dir is a mounted Secret, with a key in service-account-json, serviceAccountJSON
	// or sa-key.json, or a token in access-token.
	Dir string
}

// Kind is a kind of credential.
type Kind string

// The kinds of credential.
const (
	ServiceAccountKey Kind = "service account key"
	IAMToken          Kind = "IAM token"
	OAuthToken        Kind = "OAuth token"
	VMServiceAccount  Kind = "VM's service account"
)

// Credential describes a credential, without its secret.
type Credential struct {
	Kind Kind
	// Origin is the flag or variable that gave it.
	Origin string
}

func (c Credential) String() string { return fmt.Sprintf("the %s from %s", c.Kind, c.Origin) }

// secret is a credential with its text.
type secret struct {
	Credential
	text string
}

// Check finds the credential and checks its form. It makes no request.
func (c Credentials) Check() (Credential, error) {
	found, err := c.find()
	if err == nil && found.Kind == ServiceAccountKey {
		_, err = found.exchangeable()
	}
	return found.Credential, err
}

func (c Credentials) find() (secret, error) {
	if c.KeyFile != "" {
		text, err := readSecret(c.KeyFile)
		if err != nil {
			return secret{}, fmt.Errorf("--service-account-key-file: %w", err)
		}
		return secret{Credential{ServiceAccountKey, "--service-account-key-file"}, text}, nil
	}
	if text := trimSecret(c.KeyJSON); text != "" {
		return secret{Credential{ServiceAccountKey, "YANDEX_CLOUD_SERVICE_ACCOUNT_JSON"}, text}, nil
	}
	// The names that Deckhouse's manifests, Deckhouse's chart and Yandex's CSI driver use.
	for _, name := range []string{"service-account-json", "serviceAccountJSON", "sa-key.json"} {
		text, err := c.mounted(name)
		if text != "" || err != nil {
			return secret{Credential{ServiceAccountKey, name + " in --credentials-dir"}, text}, err
		}
	}
	if text := trimSecret(c.AccessToken); text != "" {
		return accessToken(text, "YANDEX_CLOUD_ACCESS_TOKEN")
	}
	text, err := c.mounted("access-token")
	if err != nil {
		return secret{}, err
	}
	if text != "" {
		return accessToken(text, "access-token in --credentials-dir")
	}
	return secret{Credential: Credential{VMServiceAccount, "the metadata service"}}, nil
}

// mounted returns a file of the Secret, or "" if it has none of that name.
func (c Credentials) mounted(name string) (string, error) {
	if c.Dir == "" {
		return "", nil
	}
	text, err := readSecret(filepath.Join(c.Dir, name))
	if errors.Is(err, fs.ErrNotExist) {
		_, err = os.Stat(c.Dir)
	}
	if err != nil {
		return "", fmt.Errorf("--credentials-dir: %w", err)
	}
	return trimSecret(text), nil
}

// iamTokenStart is "t1." today. Yandex says that the number may change.
var iamTokenStart = regexp.MustCompile(`^t\d+\.`)

func accessToken(text, origin string) (secret, error) {
	if strings.ContainsFunc(text, func(r rune) bool { return r <= ' ' || r > '~' || r == '"' }) {
		return secret{}, fmt.Errorf("%s: this is not a token, as it has spaces, quotes or other stray characters; give the token alone", origin)
	}
	if iamTokenStart.MatchString(text) {
		return secret{Credential{IAMToken, origin}, text}, nil
	}
	return secret{Credential{OAuthToken, origin}, text}, nil
}

// keyJSON has only what signing needs, so that a date which some tool has respelled does no harm.
type keyJSON struct {
	ID         string `json:"id"`
	Account    string `json:"service_account_id"`
	PrivateKey string `json:"private_key"`
	// The REST API's spelling.
	AccountCamel    string `json:"serviceAccountId"`
	PrivateKeyCamel string `json:"privateKey"`
}

func (k keyJSON) account() string { return cmp.Or(k.Account, k.AccountCamel) }

// KeyAccount returns the ID of the service account whose key is the credential, or ""
// for any other credential. It makes no request.
func (c Credentials) KeyAccount() string {
	found, err := c.find()
	var key keyJSON
	if err != nil || found.Kind != ServiceAccountKey || json.Unmarshal([]byte(found.text), &key) != nil {
		return ""
	}
	return key.account()
}

// exchangeable returns a key or an OAuth token as the SDK takes it. The parsers'
// errors can quote the secret, so they are dropped.
func (s secret) exchangeable() (credentials.ExchangeableCredentials, error) {
	if s.Kind == OAuthToken {
		return credentials.OAuthToken(s.text), nil //nolint:staticcheck // Deprecated, but older Secrets hold one. The pruner warns.
	}
	const fix = "give the whole file that `yc iam key create --service-account-name NAME --output key.json` writes"
	var key keyJSON
	if json.Unmarshal([]byte(s.text), &key) != nil {
		return nil, fmt.Errorf("%s: this is not the JSON of a service account key; %s", s.Origin, fix)
	}
	exchangeable, err := credentials.ServiceAccountKey(&iamkey.Key{
		Id:         key.ID,
		Subject:    &iamkey.Key_ServiceAccountId{ServiceAccountId: key.account()},
		PrivateKey: cmp.Or(key.PrivateKey, key.PrivateKeyCamel),
	})
	if err != nil {
		return nil, fmt.Errorf("%s: the key lacks an id, a service_account_id or a valid private_key; %s", s.Origin, fix)
	}
	return exchangeable, nil
}
