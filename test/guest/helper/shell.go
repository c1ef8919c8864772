package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"

	"github.com/yc-node/yc-node/test/guest/shell"
)

func serveShell(ctx context.Context) error {
	cmdline, err := os.ReadFile("/proc/cmdline")
	if err != nil {
		return err
	}
	if !slices.Contains(strings.Fields(string(cmdline)), shell.KernelMark) {
		return errors.New("this machine is not a test's guest, so it serves no shell")
	}
	return serve(ctx, ":"+shell.Port, runScript)
}

func runScript(w http.ResponseWriter, r *http.Request) {
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(r.Context(), "bash", "-euo", "pipefail", "-c", r.URL.Query().Get(shell.ScriptKey))
	cmd.Stdin, cmd.Stdout, cmd.Stderr = r.Body, &stdout, &stderr
	var result shell.Result
	if err := cmd.Run(); err != nil {
		result.Failure = err.Error()
	}
	result.Stdout, result.Stderr = stdout.String(), stderr.String()
	_ = json.NewEncoder(w).Encode(result) // It fails only if the client has left.
}
