package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
)

const welcome = `
The playground stays up until Ctrl-C. In another terminal:

  source %s

Then try:

  kubectl get nodes -o wide
  cloud delete worker-1; yc-node-pruner plan
  cloud help
`

// servePlayground carries out the commands of `cloud`, one at a time, until ctx ends.
func (s *stage) servePlayground(ctx context.Context) error {
	// Nobody reads it from here on.
	s.nodes.stream.Stop()
	dir, err := s.cluster.TempDir()
	if err != nil {
		return err
	}
	sh := shell{s, dir}
	if err := errors.Join(sh.write(), sh.writeMachines()); err != nil {
		return err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "unix", sh.path("control"))
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	fmt.Printf(welcome, sh.path("env"))
	for {
		connection, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return nil
		}
		if err != nil {
			return err
		}
		answer(ctx, sh, connection)
	}
}

// reply is what a command prints, and whether it failed.
type reply struct {
	Text   string
	Failed bool
}

func answer(ctx context.Context, sh shell, connection net.Conn) {
	defer func() { _ = connection.Close() }()
	var args []string
	if json.NewDecoder(connection).Decode(&args) != nil {
		return
	}
	text, err := sh.stage.runCommand(ctx, args)
	err = errors.Join(err, sh.writeMachines())
	if err != nil {
		text = "cloud: " + err.Error()
	}
	_ = json.NewEncoder(connection).Encode(reply{text, err != nil}) // The client may have gone.
}

// sendCommand is the command `cloud`. It returns the exit status.
func sendCommand(socket string, args []string) int {
	var got reply
	connection, err := new(net.Dialer).DialContext(context.Background(), "unix", socket)
	if err == nil {
		defer func() { _ = connection.Close() }()
		err = errors.Join(json.NewEncoder(connection).Encode(args), json.NewDecoder(connection).Decode(&got))
	}
	switch {
	case err != nil:
		fmt.Fprintln(os.Stderr, "cloud: the playground has ended. Run `make playground`, and source the file that it prints.")
		return 1
	case got.Failed:
		fmt.Fprintln(os.Stderr, got.Text)
		return 1
	}
	fmt.Println(strings.TrimSuffix(got.Text, "\n"))
	return 0
}
