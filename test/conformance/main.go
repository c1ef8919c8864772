// Command conformance checks, in a real folder, what the fake cloud assumes about
// Yandex Cloud's network services. Its own test runs the same checks against the fake.
package main

import (
	"bufio"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"text/tabwriter"

	"github.com/yc-node/yc-node/pkg/cloudapi"
)

const warning = `This creates in the folder %s, named and labeled yc-node-conformance:
  a network, a subnet, a route table, two target groups, and one network load balancer with a public address.
Only the balancer and its address are billed, for the few minutes that it takes: at most an hour of each, at
the rates of https://yandex.cloud/en/docs/network-load-balancer/pricing. It needs quota for a network and a
balancer, and the roles vpc.privateAdmin, vpc.publicAdmin and load-balancer.admin. It deletes all at the end.
Type yes to go on: `

type options struct {
	folder, zone string
	cloud        cloudapi.Options
}

func main() {
	var o options
	flag.StringVar(&o.folder, "folder-id", "", "the folder to create the resources in")
	flag.StringVar(&o.zone, "zone", "ru-central1-a", "the zone of the subnet")
	flag.Parse()
	o.cloud.Credentials.AccessToken = strings.TrimSpace(os.Getenv("YC_IAM_TOKEN"))

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, o, os.Stdin, os.Stdout)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "conformance:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, o options, in io.Reader, out io.Writer) (err error) {
	if o.folder == "" || o.cloud.Credentials.AccessToken == "" {
		return errors.New("run it as: YC_IAM_TOKEN=$(yc iam create-token) make conformance FOLDER_ID=b1g…")
	}
	fmt.Fprintf(out, warning, o.folder)
	if answer, _ := bufio.NewReader(in).ReadString('\n'); strings.TrimSpace(answer) != "yes" {
		return errors.New("nothing was created, since the answer was not yes")
	}
	conn := cloudapi.New(o.cloud)
	defer conn.Close()
	f := newFolder(conn, o.folder)
	defer func() { err = errors.Join(err, f.cleanUp(context.WithoutCancel(ctx))) }()
	if err := f.setUp(ctx, o.zone); err != nil {
		return err
	}

	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	defer table.Flush()
	fmt.Fprintln(table, "\nPOINT\tTHE FAKE\tTHIS CLOUD\tRESULT")
	var broken []error
	for _, p := range points() {
		observed, detail := p.check(f, ctx)
		result := "same"
		switch {
		case observed == p.fake:
		case p.isReliedOn:
			result = "DIFFERS, AND THE CONTROLLER RELIES ON IT"
			broken = append(broken, fmt.Errorf("do not use the controller's routes or load-balancers, and report this point: %s", p.name))
		default:
			result = "differs, which the controller allows for"
		}
		if detail != nil && observed != p.fake {
			result += ": " + detail.Error()
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", p.name, p.fake, observed, result)
	}
	fmt.Fprintln(table, "Not checked, since they need a preempted VM or a full zone: how operations name a stop, and how a lack of capacity is told.")
	return errors.Join(broken...)
}
