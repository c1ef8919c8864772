package fakecloud

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"time"
)

const (
	instancePath = "/computeMetadata/v1/instance/"
	tokenPath    = "service-accounts/default/token"
)

// MetadataFault is what is wrong with a VM's metadata service. The zero value
// is a healthy one. Setting a fault ends the wait of a long poll in flight,
// which then meets the fault, and no poll waits for a change while it lasts.
type MetadataFault struct {
	Down     bool          // connections are reset, open ones too
	Hang     bool          // no reply comes until the fault is lifted
	Delay    time.Duration // before each reply
	Trickle  time.Duration // between the bytes of a reply, until the fault is lifted
	CutShort bool          // the connection closes halfway through the body
	Status   int           // 400 is a service that is turned off
	Body     []byte        // sent in place of the true reply
	Omit     []string      // JSON keys to leave out, such as "id", "zone" or "ip"
	PadTo    int           // spaces before the JSON bring it to this many bytes
	TokenOff bool          // the token's path alone answers 400
	NoWait   bool          // replies are true, but a long poll returns at once
}

// none leaves out TokenOff, which no poll notices.
func (f MetadataFault) none() bool {
	return !f.Down && !f.Hang && !f.CutShort && !f.NoWait &&
		f.Delay == 0 && f.Trickle == 0 && f.Status == 0 && f.PadTo == 0 && f.Body == nil && f.Omit == nil
}

// SetMetadataFault replaces the fault.
func (vm *VM) SetMetadataFault(fault MetadataFault) {
	vm.mu.Lock()
	defer vm.mu.Unlock()
	vm.fault = fault
	vm.syncGate()
	vm.changed.notify()
}

// SetMetadataLatency delays every reply. Unlike MetadataFault.Delay it is no
// fault, so long polls still wait.
func (vm *VM) SetMetadataLatency(latency time.Duration) {
	vm.mu.Lock()
	defer vm.mu.Unlock()
	vm.latency = latency
}

func (vm *VM) metadataLatency() time.Duration {
	vm.mu.Lock()
	defer vm.mu.Unlock()
	return vm.latency
}

// MetadataURL is the address of the VM's metadata service. The first call
// starts it, so a VM that runs nothing costs no socket.
func (vm *VM) MetadataURL() (string, error) {
	vm.mu.Lock()
	defer vm.mu.Unlock()
	if vm.metadata == nil {
		listener, err := listen()
		if err != nil {
			return "", err
		}
		m := &metadataServer{vm: vm, listener: listener}
		m.server = &http.Server{Handler: m, ReadHeaderTimeout: time.Minute}
		vm.metadata = m
		vm.syncGate()
		go m.server.Serve(listener) //nolint:errcheck // It returns when Close stops it.
	}
	return "http://" + vm.metadata.listener.Addr().String(), nil
}

// MetadataCalls counts the VM's metadata requests, those for a token included.
// While the service is down it counts attempts to connect.
func (vm *VM) MetadataCalls() int {
	return vm.count(func(m *metadataServer) int64 { return m.calls.Load() + m.listener.refused.Load() })
}

// TokenCalls counts the requests for the token of the VM's service account.
func (vm *VM) TokenCalls() int {
	return vm.count(func(m *metadataServer) int64 { return m.tokenCalls.Load() })
}

// OpenPolls is the number of long polls in flight.
func (vm *VM) OpenPolls() int {
	return vm.count(func(m *metadataServer) int64 { return m.openPolls.Load() })
}

func (vm *VM) count(read func(*metadataServer) int64) int {
	vm.mu.Lock()
	defer vm.mu.Unlock()
	if vm.metadata == nil {
		return 0
	}
	return int(read(vm.metadata))
}

// syncGate needs vm.mu held.
func (vm *VM) syncGate() {
	if vm.metadata != nil {
		vm.metadata.listener.setDown(vm.deleted || vm.fault.Down)
	}
}

func (vm *VM) stopMetadata() {
	vm.mu.Lock()
	defer vm.mu.Unlock()
	if vm.metadata != nil {
		_ = vm.metadata.server.Close()
	}
}

func (vm *VM) observe() (Spec, MetadataFault, <-chan struct{}) {
	vm.mu.Lock()
	defer vm.mu.Unlock()
	return vm.spec, vm.fault, vm.changed.next()
}

type metadataServer struct {
	vm       *VM
	listener *gate
	server   *http.Server

	calls, tokenCalls, openPolls atomic.Int64
}

type reply struct {
	status int
	body   []byte
}

func (r reply) etag() string { return fmt.Sprintf("%.8x", sha256.Sum256(r.body)) }

func (m *metadataServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	m.calls.Add(1)
	if r.URL.Path == instancePath+tokenPath {
		m.tokenCalls.Add(1)
	}
	switch {
	case r.Header.Get("Metadata-Flavor") != "Google":
		http.Error(w, "the header Metadata-Flavor: Google is missing", http.StatusForbidden)
	case r.Method != http.MethodGet:
		http.Error(w, "only GET is served", http.StatusMethodNotAllowed)
	default:
		if answer, fault, err := m.await(r); err == nil {
			m.send(r.Context(), w, answer, fault)
		}
	}
}

// await returns the reply once it is due, or an error if the client has left.
func (m *metadataServer) await(r *http.Request) (reply, MetadataFault, error) {
	query := r.URL.Query()
	waiting, lastETag := query.Get("wait_for_change") == "true", query.Get("last_etag")
	var timeout <-chan time.Time
	if waiting {
		m.openPolls.Add(1)
		defer m.openPolls.Add(-1)
		if seconds, err := strconv.Atoi(query.Get("timeout_sec")); err == nil {
			timeout = time.After(time.Duration(seconds) * time.Second)
		}
	}
	for {
		spec, fault, changed := m.vm.observe()
		answer := m.answer(r, spec, fault)
		if lastETag == "" {
			lastETag = answer.etag()
		}
		due := !waiting || !fault.none() || answer.status != http.StatusOK || answer.etag() != lastETag
		if due && !fault.Hang {
			return answer, fault, sleep(r.Context(), fault.Delay+m.vm.metadataLatency())
		}
		select {
		case <-changed:
			waiting = waiting && !fault.Hang
		case <-timeout:
			waiting = false
		case <-r.Context().Done():
			return reply{}, fault, r.Context().Err()
		}
	}
}

func (m *metadataServer) answer(r *http.Request, spec Spec, fault MetadataFault) reply {
	notFound := reply{http.StatusNotFound, []byte("Not Found\n")}
	path, isInstance := strings.CutPrefix(r.URL.Path, instancePath)
	switch {
	case fault.Status != 0 && fault.Body == nil:
		return reply{fault.Status, []byte(http.StatusText(fault.Status) + "\n")}
	case fault.Body != nil:
		return reply{max(fault.Status, http.StatusOK), fault.Body}
	case !isInstance:
		return notFound
	case path == tokenPath && fault.TokenOff:
		return reply{http.StatusBadRequest, []byte("Bad Request\n")}
	case path == tokenPath && spec.ServiceAccount != "":
		token, expires := m.vm.iam.issue(spec.ServiceAccount)
		seconds := time.Until(expires).Round(time.Second) / time.Second
		return reply{http.StatusOK, fmt.Appendf(nil, `{"access_token":%q,"expires_in":%d,"token_type":"Bearer"}`, token, seconds)}
	}
	body, found := render(spec.document(fault.Omit), path, r.URL.Query().Get("recursive") == "true")
	if !found {
		return notFound
	}
	return reply{http.StatusOK, append(bytes.Repeat([]byte(" "), max(0, fault.PadTo-len(body))), body...)}
}

func (m *metadataServer) send(ctx context.Context, w http.ResponseWriter, answer reply, fault MetadataFault) {
	w.Header().Set("Metadata-Flavor", "Google")
	w.Header().Set("ETag", answer.etag())
	w.Header().Set("Content-Length", strconv.Itoa(len(answer.body)))
	w.WriteHeader(answer.status)
	rest := answer.body
	if fault.CutShort {
		// net/http closes a connection whose body is shorter than was declared.
		rest = rest[:len(rest)/2]
	}
	for fault.Trickle > 0 && len(rest) > 0 {
		_, _ = w.Write(rest[:1])
		rest = rest[1:]
		if http.NewResponseController(w).Flush() != nil || sleep(ctx, fault.Trickle) != nil {
			return
		}
		_, fault, _ = m.vm.observe()
	}
	_, _ = w.Write(rest)
}
