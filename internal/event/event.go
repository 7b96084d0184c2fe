// Package event records Kubernetes events, each once, however many replicas come to the same finding.
package event

import (
	"context"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/utils/lru"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/lockstep-secrets/lockstep/api"
	"github.com/lockstep-secrets/lockstep/internal/metrics"
	"github.com/lockstep-secrets/lockstep/internal/object"
)

const (
	// repeatAfter lets a lasting problem be reported again once the API server has dropped its event.
	repeatAfter = 30 * time.Minute
	maxMessage  = 1024
)

// Event is something to tell the owner of an object.
type Event struct {
	On              corev1.ObjectReference
	Warning         bool
	Reason, Message string
	// Occasion tells apart events that would otherwise count as the same.
	Occasion string
}

// Recorder sends events in the background.
type Recorder struct {
	client kubernetes.Interface
	queue  chan Event
	sent   *lru.Cache
}

// NewRecorder makes a recorder, which sends nothing until Run.
func NewRecorder(client kubernetes.Interface) *Recorder {
	return &Recorder{client: client, queue: make(chan Event, 4096), sent: lru.New(8192)}
}

// Record queues an event, and reports whether it is news. It never blocks.
func (r *Recorder) Record(e Event) bool {
	id := object.Digest(e)
	if at, ok := r.sent.Get(id); ok && time.Since(at.(time.Time)) < repeatAfter {
		return false
	}
	select {
	case r.queue <- e:
		r.sent.Add(id, time.Now())
	default:
	}
	return true
}

// Run sends events until the context ends.
func (r *Recorder) Run(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case e := <-r.queue:
			_, err := r.client.CoreV1().Events(e.On.Namespace).Create(ctx, e.render(), metav1.CreateOptions{})
			if err == nil {
				metrics.Count(e.Reason)
			} else if !apierrors.IsAlreadyExists(err) && !apierrors.IsNotFound(err) && !apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
				r.sent.Remove(object.Digest(e))
				log.FromContext(ctx).Error(err, "cannot record an event", "reason", e.Reason, "namespace", e.On.Namespace, "name", e.On.Name)
			}
		}
	}
}

// render names the event by its content, so that the API server refuses another replica's copy.
func (e Event) render() *corev1.Event {
	now, kind := metav1.Now(), corev1.EventTypeNormal
	if e.Warning {
		kind = corev1.EventTypeWarning
	}
	return &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Name: "lockstep." + object.Digest(e)},
		InvolvedObject: e.On, Type: kind, Reason: e.Reason, Message: Shorten(e.Message),
		Source: corev1.EventSource{Component: api.FieldManager}, ReportingController: api.FieldManager,
		FirstTimestamp: now, LastTimestamp: now, Count: 1,
	}
}

// Shorten cuts a message to what an event or a condition should hold.
func Shorten(message string) string {
	if len(message) <= maxMessage {
		return message
	}
	return strings.ToValidUTF8(message[:maxMessage-3], "") + "..."
}
