// Package textfile reads small text files as people save them.
package textfile

import (
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxSize is the size in bytes above which a file is refused.
const MaxSize = 1 << 20

// Read returns a file's text, decoded as its byte order mark says.
func Read(path string) (string, error) {
	info, err := os.Stat(path)
	if err != nil {
		return "", err
	}
	// Opening a pipe or a terminal can block for ever, and no signal ends that.
	if !info.Mode().IsRegular() && path != os.DevNull {
		return "", fmt.Errorf("%s is a directory, a pipe or a device; give the path of a regular file", path)
	}
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer func() { _ = file.Close() }()
	data, err := io.ReadAll(io.LimitReader(file, MaxSize+1))
	if err != nil {
		return "", err
	}
	if len(data) > MaxSize {
		return "", fmt.Errorf("%s is over the limit of %d MiB", path, MaxSize>>20)
	}
	text, _, err := transform.String(unicode.BOMOverride(transform.Nop), string(data))
	if err != nil {
		return "", fmt.Errorf("decoding %s: %w", path, err)
	}
	return text, nil
}

// Trim drops what a value gains on its way through a file or `echo | base64`:
// a byte order mark, and spaces and newlines around it.
func Trim(value string) string {
	return strings.TrimSpace(strings.TrimPrefix(value, "\ufeff"))
}
