package harness

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
)

// Below the kernel's range of ephemeral ports, so that no connection takes a
// port before its server binds it, or while that server restarts.
const firstPort, portCount = 12000, 18000

// FreeAddress returns a loopback host and port for a child to listen on. No
// other Cluster on this machine hands it out until this one stops.
func (c *Cluster) FreeAddress() (string, error) {
	var config net.ListenConfig
	for range 100 {
		address := net.JoinHostPort("127.0.0.1", strconv.Itoa(firstPort+rand.IntN(portCount)))
		// An abstract socket is a lock that needs no file and dies with its process.
		claim, err := config.Listen(c.life, "unix", "@yc-node-harness/"+address)
		if err != nil {
			continue
		}
		probe, err := config.Listen(c.life, "tcp", address)
		if err != nil {
			_ = claim.Close()
			continue
		}
		context.AfterFunc(c.life, func() { _ = claim.Close() })
		if err := probe.Close(); err != nil {
			return "", fmt.Errorf("freeing %s: %w", address, err)
		}
		return address, nil
	}
	return "", errors.New("found no free port on 127.0.0.1")
}
