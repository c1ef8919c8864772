// Command relay passes connections from one address to another, for each pair
// of its arguments. An address is a Unix socket's path or a TCP host and port.
// Two relays that meet at a Unix socket join two network namespaces.
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"path/filepath"
	"slices"
)

func main() {
	for pair := range slices.Chunk(os.Args[1:], 2) {
		listener, err := new(net.ListenConfig).Listen(context.Background(), network(pair[0]), pair[0])
		if err != nil {
			log.Fatal(err)
		}
		go serve(listener, pair[1])
	}
	fmt.Println("listening")
	select {}
}

func network(address string) string {
	if filepath.IsAbs(address) {
		return "unix"
	}
	return "tcp"
}

func serve(listener net.Listener, target string) {
	for {
		client, err := listener.Accept()
		if err != nil {
			log.Fatal(err)
		}
		go pass(client, target)
	}
}

// pass ends both connections as soon as one of them ends.
func pass(client net.Conn, target string) {
	defer client.Close()
	server, err := new(net.Dialer).DialContext(context.Background(), network(target), target)
	if err != nil {
		return
	}
	go func() {
		defer server.Close()
		_, _ = io.Copy(server, client)
	}()
	_, _ = io.Copy(client, server)
}
