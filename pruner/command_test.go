package main

import (
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"github.com/yc-node/yc-node/internal/cli"
)

func TestASecretInPlaceOfItsPathIsRefusedUnquoted(t *testing.T) {
	for _, flag := range []string{"--kubeconfig", "--service-account-key-file", "--credentials-dir"} {
		for _, secret := range []string{`{"private_key": "SECRET"}`, "users:\n- token: SECRET", "t1." + strings.Repeat("SECRET", 50)} {
			c, flags := &command{}, pflag.NewFlagSet("", pflag.ContinueOnError)
			c.Bind(cli.FlagSet{FlagSet: flags})
			if err := flags.Parse([]string{"--metadata-url=http://127.0.0.1:1", flag, secret}); err != nil {
				t.Fatal(err)
			}
			if err := c.Prepare(); err == nil || !strings.Contains(err.Error(), flag) || strings.Contains(err.Error(), "SECRET") {
				t.Errorf("%s=%.12q gives %v", flag, secret, err)
			}
		}
	}
}
