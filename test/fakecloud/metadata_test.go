package fakecloud_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/types"
	"github.com/yandex-cloud/go-sdk/v2/credentials"

	"github.com/yc-node/yc-node/test/fakecloud"
)

const tokenPath = "service-accounts/default/token"

type answer struct {
	Status     int
	ETag, Body string
	Err        error
}

func read(t *testing.T, vm *fakecloud.VM, path string) answer {
	return readWithFlavor(t, vm, path, "Google")
}

func readWithFlavor(t *testing.T, vm *fakecloud.VM, path, flavor string) answer {
	request := must(http.NewRequestWithContext(t.Context(), http.MethodGet, must(vm.MetadataURL())+"/computeMetadata/v1/instance/"+path, nil))
	request.Header.Set("Metadata-Flavor", flavor)
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return answer{Err: err}
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return answer{Status: response.StatusCode, ETag: response.Header.Get("ETag"), Body: string(body), Err: err}
}

// poll returns once a long poll is in flight.
func poll(t *testing.T, g *WithT, vm *fakecloud.VM) <-chan answer {
	etag := read(t, vm, "?recursive=true").ETag
	answered := make(chan answer, 1)
	go func() {
		answered <- read(t, vm, "?recursive=true&wait_for_change=true&timeout_sec=600&last_etag="+etag)
	}()
	g.Eventually(vm.OpenPolls).Should(Equal(1))
	return answered
}

func TestMetadataPaths(t *testing.T) {
	g, cloud := start(t)
	vm := cloud.AddVM(fakecloud.Spec{
		ID: "id", Zone: "kz1-a", Attributes: map[string]string{"myKey": "mine"},
		NICs: []fakecloud.NIC{{IP: "10.0.0.7", MAC: "d0:0d:00:00:00:07", Subnet: "subnet", PublicIP: "203.0.113.7"}},
	})
	for path, want := range map[string]string{
		"id":                    "id",
		"hostname":              "id.auto.internal",
		"zone":                  "projects/b1g0example000folder/zones/kz1-a",
		"vendor/folder-id":      fakecloud.DefaultFolder,
		"attributes/myKey":      "mine",
		"network-interfaces/0/": "access-configs/\nforwarded-ips/\nip\nmac\nnetwork\ntarget-instance-ips/\n",
		"network-interfaces/0/access-configs/0/external-ip": "203.0.113.7",
		"network-interfaces/?recursive=true": `[{"accessConfigs":[{"externalIp":"203.0.113.7","type":"ONE_TO_ONE_NAT"}],` +
			`"forwardedIps":[],"ip":"10.0.0.7","mac":"d0:0d:00:00:00:07","network":"subnet","targetInstanceIps":[]}]`,
	} {
		g.Expect(read(t, vm, path).Body).To(Equal(want), path)
	}
	g.Expect(read(t, vm, "networkInterfaces/").Status).To(Equal(http.StatusNotFound))
	g.Expect(readWithFlavor(t, vm, "id", "").Status).To(Equal(http.StatusForbidden))
	g.Expect(cloud.HasSecret(read(t, vm, "?recursive=true").Body)).To(BeTrue())
	g.Expect(vm.MetadataCalls()).To(Equal(11))
}

// shape lists the path and type of everything in a JSON value, but the user's own keys.
func shape(path string, value any) []string {
	found := []string{fmt.Sprintf("%s %T", path, value)}
	switch value := value.(type) {
	case []any:
		for _, child := range value {
			found = append(found, shape(path+"[]", child)...)
		}
	case map[string]any:
		for key, child := range value {
			if path != ".attributes" {
				found = append(found, shape(path+"."+key, child)...)
			}
		}
	}
	return found
}

func TestMetadataHasTheShapeOfARealReply(t *testing.T) {
	g, cloud := start(t)
	vm := cloud.AddVM(fakecloud.Spec{NICs: []fakecloud.NIC{{PublicIP: "203.0.113.7", IPv6: "2001:db8::7"}}})
	var published, served any
	g.Expect(json.Unmarshal(must(os.ReadFile("../../pkg/metadata/testdata/reply.json")), &published)).To(Succeed())
	g.Expect(json.Unmarshal([]byte(read(t, vm, "?recursive=true").Body), &served)).To(Succeed())

	g.Expect(shape("", served)).To(ConsistOf(shape("", published)))
}

func TestNICWithoutPublicIP(t *testing.T) {
	g, cloud := start(t)
	for form, want := range map[fakecloud.NoPublicIPForm]string{
		fakecloud.AccessConfigsAbsent: "Not Found\n",
		fakecloud.AccessConfigsEmpty:  "[]",
		fakecloud.ExternalIPEmpty:     `[{"externalIp":"","type":"ONE_TO_ONE_NAT"}]`,
	} {
		vm := cloud.AddVM(fakecloud.Spec{NoPublicIP: form})
		g.Expect(read(t, vm, "network-interfaces/0/access-configs/?recursive=true").Body).To(Equal(want))
	}
}

func TestLongPoll(t *testing.T) {
	g, cloud := start(t)
	vm := cloud.AddVM(fakecloud.Spec{})
	answered := poll(t, g, vm)

	vm.Update(func(s *fakecloud.Spec) { s.Platform = "not in metadata" })
	g.Consistently(answered).ShouldNot(Receive())
	vm.SetPublicIP("203.0.113.7")
	g.Eventually(answered).Should(Receive(HaveField("Body", ContainSubstring("203.0.113.7"))))
	g.Expect(vm.OpenPolls()).To(BeZero())

	now := read(t, vm, "id")
	g.Expect(read(t, vm, "id?wait_for_change=true&last_etag=stale")).To(Equal(now))
	g.Expect(read(t, vm, "id?wait_for_change=true&timeout_sec=1&last_etag="+now.ETag)).To(Equal(now))
}

func TestFaultEndsLongPoll(t *testing.T) {
	for name, test := range map[string]struct {
		fault fakecloud.MetadataFault
		want  types.GomegaMatcher
	}{
		"down":       {fakecloud.MetadataFault{Down: true}, HaveField("Err", HaveOccurred())},
		"cut short":  {fakecloud.MetadataFault{CutShort: true}, HaveField("Err", MatchError(io.ErrUnexpectedEOF))},
		"turned off": {fakecloud.MetadataFault{Status: 400}, HaveField("Status", 400)},
		"not JSON":   {fakecloud.MetadataFault{Body: []byte("<html>")}, And(HaveField("Status", 200), HaveField("Body", "<html>"))},
		"oversize":   {fakecloud.MetadataFault{PadTo: 1 << 16}, HaveField("Body", HaveLen(1<<16))},
		"no address": {fakecloud.MetadataFault{Omit: []string{"ip"}}, HaveField("Body", And(ContainSubstring(`"mac"`), Not(ContainSubstring(`"ip"`))))},
		"no wait":    {fakecloud.MetadataFault{NoWait: true}, HaveField("Status", 200)},
		"slow":       {fakecloud.MetadataFault{Delay: time.Millisecond}, HaveField("Status", 200)},
	} {
		t.Run(name, func(t *testing.T) {
			g, cloud := start(t)
			vm := cloud.AddVM(fakecloud.Spec{})
			answered := poll(t, g, vm)

			vm.SetMetadataFault(test.fault)
			g.Eventually(answered).Should(Receive(test.want))
			g.Expect(read(t, vm, "?recursive=true")).To(test.want)

			vm.SetMetadataFault(fakecloud.MetadataFault{})
			g.Expect(read(t, vm, "id").Body).To(Equal(vm.ID()))
		})
	}
}

func TestFaultHoldsReplyUntilLifted(t *testing.T) {
	for name, fault := range map[string]fakecloud.MetadataFault{"hang": {Hang: true}, "trickle": {Trickle: time.Second}} {
		t.Run(name, func(t *testing.T) {
			g, cloud := start(t)
			vm := cloud.AddVM(fakecloud.Spec{})
			vm.SetMetadataFault(fault)
			answered := make(chan answer, 1)
			go func() { answered <- read(t, vm, "?recursive=true") }()
			g.Eventually(vm.MetadataCalls).Should(Equal(1))
			g.Consistently(answered).ShouldNot(Receive())

			vm.SetMetadataFault(fakecloud.MetadataFault{})
			g.Eventually(answered).Should(Receive(Equal(read(t, vm, "?recursive=true"))))
		})
	}
}

func TestMetadataToken(t *testing.T) {
	g, cloud := start(t)
	vm := cloud.AddVM(fakecloud.Spec{Name: "a"})
	g.Expect(read(t, vm, tokenPath).Status).To(Equal(http.StatusNotFound))

	vm.Update(func(s *fakecloud.Spec) { s.ServiceAccount = fakecloud.DefaultAccount })
	var token struct {
		Text    string `json:"access_token"`
		Seconds int    `json:"expires_in"`
	}
	g.Expect(json.Unmarshal([]byte(read(t, vm, tokenPath).Body), &token)).To(Succeed())
	g.Expect(token.Seconds).To(BeNumerically("~", 12*60*60, 60))
	g.Expect(connect(t, cloud, credentials.IAMToken(token.Text)).listing()).To(Equal("a"))

	vm.SetMetadataFault(fakecloud.MetadataFault{TokenOff: true})
	g.Expect(read(t, vm, tokenPath).Status).To(Equal(http.StatusBadRequest))
	g.Expect(read(t, vm, "id").Status).To(Equal(http.StatusOK))
	g.Expect(vm.TokenCalls()).To(Equal(3))

	vm.Delete()
	g.Expect(read(t, vm, "id").Err).To(HaveOccurred())
}
