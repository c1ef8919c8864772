package report

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/yc-node/yc-node/internal/reason"
)

const (
	queueLength = 2048
	maxMessage  = 1024
	// flushTime is how long an exit waits for the last Events.
	flushTime = 2 * time.Second
)

// EventCreator is the part of the API that Events need.
type EventCreator interface {
	CreateEvent(ctx context.Context, event *corev1.Event) error
}

// Events writes Events in the background. Unlike client-go's recorder it only
// creates, so no credential needs the right to edit others' Events, it drops
// none as spam, and it writes what is left before an exit.
type Events struct {
	api       EventCreator
	component string
	reasons   reason.Catalogue
	log       *slog.Logger
	// onRecord has a writer of its own, so that a deletion's Event waits for no other.
	queue, onRecord chan *corev1.Event
}

// NewEvents returns a writer of Events from a component.
func NewEvents(api EventCreator, component string, reasons reason.Catalogue, log *slog.Logger) *Events {
	return &Events{
		api: api, component: component, reasons: reasons, log: log,
		queue: make(chan *corev1.Event, queueLength), onRecord: make(chan *corev1.Event, queueLength),
	}
}

// Publish queues an Event on the notice's object. It never blocks.
func (e *Events) Publish(n reason.Notice, eventType string) {
	now := metav1.Now()
	about := n.About
	n.Message = Shorten(n.Message)
	queue := e.queue
	if e.reasons.IsOnRecord(n.Reason) {
		queue = e.onRecord
	}
	select {
	case queue <- &corev1.Event{
		// With a name of our own, a retry cannot make a second Event.
		ObjectMeta:          metav1.ObjectMeta{Namespace: cmp.Or(about.Namespace, metav1.NamespaceDefault), Name: fmt.Sprintf("%s.%x", eventStem(about), now.UnixNano())},
		InvolvedObject:      corev1.ObjectReference{APIVersion: about.APIVersion, Kind: about.Kind, Namespace: about.Namespace, Name: about.Name, UID: about.UID},
		Type:                eventType,
		Reason:              string(n.Reason),
		Message:             n.Message,
		Source:              corev1.EventSource{Component: e.component},
		ReportingController: e.component,
		FirstTimestamp:      now,
		LastTimestamp:       now,
		Count:               1,
	}:
	default:
		e.log.Warn("too many Events are waiting; dropped one", logKey(about), about.Name, "event", n.Reason)
	}
}

// Shorten cuts a message down to the length that an Event may have.
func Shorten(message string) string {
	if len(message) <= maxMessage {
		return message
	}
	return strings.ToValidUTF8(message[:maxMessage-3], "") + "..."
}

// eventStem is the object's name, unless that cannot start an Event's name.
func eventStem(about reason.Object) string {
	if len(about.Name) > 230 || len(content.IsDNS1123Subdomain(about.Name)) > 0 {
		return string(about.UID)
	}
	return about.Name
}

// Run writes queued Events until ctx ends, and then for a moment longer.
func (e *Events) Run(ctx context.Context) {
	var writers sync.WaitGroup
	writers.Go(func() { e.writeAll(ctx, e.queue) })
	writers.Go(func() { e.writeAll(ctx, e.onRecord) })
	writers.Wait()
}

func (e *Events) writeAll(ctx context.Context, queue chan *corev1.Event) {
	writing, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	context.AfterFunc(ctx, func() { time.AfterFunc(flushTime, stop) })
	for {
		select {
		case event := <-queue:
			e.write(writing, event)
		case <-ctx.Done():
			for len(queue) > 0 && writing.Err() == nil {
				e.write(writing, <-queue)
			}
			return
		}
	}
}

func (e *Events) write(ctx context.Context, event *corev1.Event) {
	var err error
	retries := wait.Backoff{Duration: 500 * time.Millisecond, Factor: 2, Jitter: 0.5, Steps: 6}
	_ = wait.ExponentialBackoffWithContext(ctx, retries, func(ctx context.Context) (bool, error) {
		err = e.api.CreateEvent(ctx, event)
		return err == nil || apierrors.IsAlreadyExists(err) || apierrors.IsForbidden(err) || apierrors.IsInvalid(err), nil
	})
	if err != nil && !apierrors.IsAlreadyExists(err) {
		e.log.Warn("cannot write an Event", strings.ToLower(event.InvolvedObject.Kind), event.InvolvedObject.Name, "event", event.Reason, "error", err)
	}
}
