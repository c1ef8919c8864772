package cloudapi

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

func dirWith(t *testing.T, files map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	for name, text := range files {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func TestTheFirstCredentialThatIsThereIsUsed(t *testing.T) {
	private, err := rsa.GenerateKey(rand.Reader, 1024)
	if err != nil {
		t.Fatal(err)
	}
	key := fmt.Sprintf("\ufeff{\r\n\"id\": \"k\", \"service_account_id\": \"s\", \"created_at\": \"1 May\",\r\n\"private_key\": %q}\r\n",
		pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(private)}))
	both := dirWith(t, map[string]string{"service-account-json": key, "access-token": "t1.a"})
	tokenOnly := dirWith(t, map[string]string{"access-token": "\ufeffy0_oauth\r\n", "service-account-json": "\n"})

	for _, test := range []struct {
		given Credentials
		want  Credential
	}{
		{Credentials{KeyFile: filepath.Join(both, "service-account-json"), KeyJSON: "x"}, Credential{ServiceAccountKey, "--service-account-key-file"}},
		{Credentials{KeyJSON: key, AccessToken: "t1.a", Dir: both}, Credential{ServiceAccountKey, "YANDEX_CLOUD_SERVICE_ACCOUNT_JSON"}},
		{Credentials{AccessToken: "t1.a", Dir: both}, Credential{ServiceAccountKey, "service-account-json in --credentials-dir"}},
		{Credentials{AccessToken: " t1.a\n", Dir: tokenOnly}, Credential{IAMToken, "YANDEX_CLOUD_ACCESS_TOKEN"}},
		{Credentials{AccessToken: "t2.a"}, Credential{IAMToken, "YANDEX_CLOUD_ACCESS_TOKEN"}},
		{Credentials{Dir: tokenOnly}, Credential{OAuthToken, "access-token in --credentials-dir"}},
		{Credentials{AccessToken: "\n", Dir: t.TempDir()}, Credential{VMServiceAccount, "the metadata service"}},
	} {
		if got, err := test.given.Check(); err != nil || got != test.want {
			t.Errorf("got %s, %v; want %s", got, err, test.want)
		}
	}
}

func TestABadCredentialIsNamedAndNotQuoted(t *testing.T) {
	for given, want := range map[Credentials]string{
		{KeyFile: filepath.Join(t.TempDir(), "none")}:                                "--service-account-key-file",
		{Dir: filepath.Join(t.TempDir(), "none")}:                                    "--credentials-dir",
		{KeyJSON: "SECRET"}:                                                          "not the JSON of a service account key",
		{KeyJSON: `{"id": "k", "service_account_id": "s", "private_key": "SECRET"}`}: "valid private_key",
		{AccessToken: "Bearer t1.SECRET"}:                                            "give the token alone",
	} {
		if _, err := given.Check(); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "SECRET") {
			t.Errorf("got %v, want an error with %q and no secret", err, want)
		}
	}
}

func TestAnEchoedTokenIsCutFromAnError(t *testing.T) {
	got := explain(status.Error(codes.Unauthenticated, "the token t1.SECRET is bad"), secret{}, "t1.SECRET").Error()
	if strings.Contains(got, "SECRET") || !strings.Contains(got, "is bad") {
		t.Errorf("got %q", got)
	}
}
