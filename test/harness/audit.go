package harness

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"
	"sync"
	"time"
)

const auditPolicy = `apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
- level: None
  users: ["` + adminUser + `", "system:apiserver"]
- level: Metadata
`

// Request is one request as the API server's audit log has it.
type Request struct {
	Time      time.Time
	User      string
	UserAgent string
	Verb      string // get, list, watch, create, update, patch or delete
	Resource  string // such as nodes or nodes/status
	Namespace string
	Name      string
	URI       string
	Code      int
	Open      bool // a watch that has not ended
}

// IsWrite reports whether the request tried to change something. A dry run does not.
func (r Request) IsWrite() bool {
	return !slices.Contains([]string{"get", "list", "watch"}, r.Verb) && !strings.Contains(r.URI, "dryRun=")
}

// RequestFilter chooses requests. An empty field matches all.
type RequestFilter struct {
	UserAgent  string // a prefix, such as AgentName
	User       string
	Verb       string
	Resource   string
	Name       string
	Code       int
	WritesOnly bool
	OpenOnly   bool
}

func (f RequestFilter) matches(r Request) bool {
	return strings.HasPrefix(r.UserAgent, f.UserAgent) &&
		(f.User == "" || f.User == r.User) &&
		(f.Verb == "" || f.Verb == r.Verb) &&
		(f.Resource == "" || f.Resource == r.Resource) &&
		(f.Name == "" || f.Name == r.Name) &&
		(f.Code == 0 || f.Code == r.Code) &&
		(!f.WritesOnly || r.IsWrite()) &&
		(!f.OpenOnly || r.Open)
}

// Requests returns the matching requests since the last ForgetRequests. One
// can show a moment after its effect does. It needs Options.Audit.
func (c *Cluster) Requests(filter RequestFilter) ([]Request, error) {
	c.audit.mu.Lock()
	defer c.audit.mu.Unlock()
	if err := c.readAudit(); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(slices.Clone(c.audit.requests), func(r Request) bool { return !filter.matches(r) }), nil
}

// ForgetRequests starts the record afresh.
func (c *Cluster) ForgetRequests() error {
	c.audit.mu.Lock()
	defer c.audit.mu.Unlock()
	err := c.readAudit()
	c.audit.requests, c.audit.watches = nil, nil
	return err
}

type auditLog struct {
	mu       sync.Mutex
	offset   int64
	requests []Request
	watches  map[string]int // audit ID to index in requests
}

type auditEvent struct {
	AuditID, Stage, Verb, RequestURI, UserAgent string
	RequestReceivedTimestamp                    time.Time
	User                                        struct{ Username string }
	ObjectRef                                   struct{ Resource, Subresource, Namespace, Name string }
	ResponseStatus                              struct{ Code int }
}

func (c *Cluster) readAudit() error {
	if !c.options.Audit {
		return errors.New("requests are recorded only with Options.Audit")
	}
	file, err := os.Open(c.path(auditLogFile))
	if err != nil {
		return err
	}
	defer file.Close()
	if _, err := file.Seek(c.audit.offset, io.SeekStart); err != nil {
		return err
	}
	fresh, err := io.ReadAll(file)
	if err != nil {
		return err
	}
	// The last line may still be on its way.
	for line := range bytes.Lines(fresh[:bytes.LastIndexByte(fresh, '\n')+1]) {
		c.audit.offset += int64(len(line))
		var event auditEvent
		if err := json.Unmarshal(line, &event); err != nil {
			return fmt.Errorf("reading the audit log: %w", err)
		}
		c.audit.add(event)
	}
	return nil
}

// add records a watch at its start, and any other request at its end.
func (a *auditLog) add(event auditEvent) {
	starts := event.Stage == "ResponseStarted"
	if event.Verb == "watch" && !starts {
		if i, known := a.watches[event.AuditID]; known {
			a.requests[i].Open = false
		}
		return
	}
	if starts {
		if a.watches == nil {
			a.watches = map[string]int{}
		}
		a.watches[event.AuditID] = len(a.requests)
	}
	a.requests = append(a.requests, Request{
		Time:      event.RequestReceivedTimestamp,
		User:      event.User.Username,
		UserAgent: event.UserAgent,
		Verb:      event.Verb,
		Resource:  path.Join(event.ObjectRef.Resource, event.ObjectRef.Subresource),
		Namespace: event.ObjectRef.Namespace,
		Name:      event.ObjectRef.Name,
		URI:       event.RequestURI,
		Code:      event.ResponseStatus.Code,
		Open:      starts,
	})
}
