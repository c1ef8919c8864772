package support

import (
	"context"
	"fmt"
	"net"
	"path/filepath"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	"github.com/onsi/gomega/gbytes"
)

// ListenAsSystemd returns a NOTIFY_SOCKET variable, and what is sent there: a line
// for each datagram, with a semicolon between its assignments.
func (s *Suite) ListenAsSystemd() (variable string, notices *gbytes.Buffer) {
	GinkgoHelper()
	path, notices := filepath.Join(Must(s.Cluster.TempDir()), "notify"), gbytes.NewBuffer()
	socket := Must(new(net.ListenConfig).ListenPacket(context.Background(), "unixgram", path))
	DeferCleanup(socket.Close)
	go func() {
		datagram := make([]byte, 4096)
		for {
			n, _, err := socket.ReadFrom(datagram)
			if err != nil {
				return
			}
			fmt.Fprintln(notices, strings.ReplaceAll(string(datagram[:n]), "\n", ";"))
		}
	}()
	return "NOTIFY_SOCKET=" + path, notices
}
