package textfile

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

func TestRead(t *testing.T) {
	full := strings.Repeat("a", MaxSize)
	for name, test := range map[string]struct{ bytes, want, fault string }{
		"plain":         {bytes: "a: é\n", want: "a: é\n"},
		"empty":         {},
		"UTF-8 BOM":     {bytes: "\ufeffa", want: "a"},
		"UTF-16":        {bytes: "\xff\xfea\x00\r\x00\n\x00", want: "a\r\n"},
		"at the limit":  {bytes: full, want: full},
		"one byte more": {bytes: full + "a", fault: "over the limit of 1 MiB"},
	} {
		path := filepath.Join(t.TempDir(), "file")
		if err := os.WriteFile(path, []byte(test.bytes), 0o600); err != nil {
			t.Fatal(err)
		}
		got, err := Read(path)
		if got != test.want || (err != nil) != (test.fault != "") || err != nil && !strings.Contains(err.Error(), test.fault) {
			t.Errorf("%s: got %.20q, %v", name, got, err)
		}
	}
}

func TestOnlyARegularFileIsRead(t *testing.T) {
	pipe := filepath.Join(t.TempDir(), "pipe")
	if err := syscall.Mkfifo(pipe, 0o600); err != nil {
		t.Fatal(err)
	}
	for _, path := range []string{pipe, "/dev/zero", t.TempDir()} {
		if _, err := Read(path); err == nil || !strings.Contains(err.Error(), "regular file") {
			t.Errorf("%s: got %v", path, err)
		}
	}
	if text, err := Read(os.DevNull); text != "" || err != nil {
		t.Errorf("%s: got %q, %v", os.DevNull, text, err)
	}
}
