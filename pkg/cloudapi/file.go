package cloudapi

import (
	"fmt"
	"os"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxSecretBytes = 1 << 20

// readSecret returns a file's text, decoded as its byte order mark says.
func readSecret(path string) (string, error) {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return "", err
	case !info.Mode().IsRegular(): // Reading a pipe can block for ever.
		return "", fmt.Errorf("%s is a directory, a pipe or a device; give the path of a regular file", path)
	case info.Size() > maxSecretBytes:
		return "", fmt.Errorf("%s is over the limit of 1 MiB", path)
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	return string(data), err
}

// trimSecret drops what a value gains on its way through a file or `echo | base64`.
func trimSecret(value string) string { return strings.TrimSpace(strings.TrimPrefix(value, "\ufeff")) }
