package generated

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/lockstep-secrets/lockstep/api"
	"github.com/lockstep-secrets/lockstep/api/v1alpha1"
	"github.com/lockstep-secrets/lockstep/internal/control"
	"github.com/lockstep-secrets/lockstep/internal/event"
	"github.com/lockstep-secrets/lockstep/internal/source"
	"github.com/lockstep-secrets/lockstep/internal/source/serve"
	"github.com/lockstep-secrets/lockstep/internal/stamp"
	"github.com/lockstep-secrets/lockstep/internal/use"
)

type controller struct{ *serve.Writer }

// Serve registers the controller.
func Serve(m manager.Manager, env *control.Env) error {
	c := controller{&serve.Writer{Env: env, Kind: source.Generated}}
	return control.Loop[types.NamespacedName]{Name: "generatedsecret", Workers: 4, Reconcile: c.reconcile, Watch: func(queue control.Queue[types.NamespacedName]) {
		c.Watch(queue)
		c.OnReset(func() { c.WakeAll(queue) })
	}}.AddTo(m)
}

func reference(g *v1alpha1.GeneratedSecret) corev1.ObjectReference {
	return corev1.ObjectReference{APIVersion: v1alpha1.GroupVersion.String(), Kind: v1alpha1.Kind, Namespace: g.Namespace, Name: g.Name, UID: g.UID}
}

func (c controller) reconcile(ctx context.Context, name types.NamespacedName) (time.Duration, error) {
	g := &v1alpha1.GeneratedSecret{}
	if err := c.Get(ctx, name, g); err != nil || serve.Idle(g) {
		return 0, client.IgnoreNotFound(err)
	}
	err := c.sync(ctx, g)
	var failure *serve.Failure
	if err != nil && !errors.As(err, &failure) {
		return 0, client.IgnoreNotFound(err)
	}
	if next := statusAfter(g, failure); !equality.Semantic.DeepEqual(next, g.Status) {
		g.Status = next
		if err := c.Status().Update(ctx, g); err != nil {
			return 0, client.IgnoreNotFound(err)
		}
	}
	if failure == nil {
		return 0, nil
	}
	if c.Events.Record(event.Event{On: reference(g), Warning: true, Reason: failure.Reason, Message: failure.Message}); failure.Retry {
		return 0, failure
	}
	return 0, nil
}

// sync stores the copy before it writes the Secret. The status takes only one of two writers' values, and a crash
// in between finds them again, so no value that a pod may have seen is ever replaced.
func (c controller) sync(ctx context.Context, g *v1alpha1.GeneratedSecret) error {
	order := &serve.Order{
		Source: g, Kind: v1alpha1.GroupVersion.WithKind(v1alpha1.Kind), Target: client.ObjectKeyFromObject(g),
		Access: func(*corev1.Secret) serve.Access {
			return serve.Access{Take: meta.IsStatusConditionTrue(g.Status.Conditions, v1alpha1.Ready)}
		},
	}
	live, ours, err := c.Inspect(ctx, order)
	if err != nil {
		return err
	}
	key := c.Key()
	s, unreadable := openCopy(key, g)
	var stored []byte
	if s != nil {
		stored = s.plain()
	}
	switch {
	case live == nil && unreadable != nil && g.Status.Copy != "":
		return serve.Fail("UnreadableCopy", "the Secret is gone, and the copy of its values cannot be read. Restore the Secret, or Lockstep's Secret lockstep-key. "+
			"To get new values, delete this GeneratedSecret and apply it again")
	case unreadable != nil, live != nil && !ours:
		s = adopted(g, live)
	}
	rotated, err := s.advance(g)
	if err != nil {
		return err
	}
	if !bytes.Equal(stored, s.plain()) {
		g.Status.Copy = s.seal(key, g)
		if err := c.Status().Update(ctx, g); err != nil {
			return err
		}
		if rotated {
			c.Events.Record(event.Event{On: reference(g), Reason: "Rotated", Message: "Made new values for the token " + g.Annotations[api.Rotate]})
		}
	}
	data, t := s.data(&g.Spec), g.Spec.Template
	order.Inputs = key.Digest(g.Namespace, use.Ref{Kind: v1alpha1.Kind, Name: g.Name}, stamp.Sums(data))
	order.Shape = &serve.Shape{Type: t.Type, Labels: t.Labels, Annotations: map[string]string{}}
	maps.Copy(order.Shape.Annotations, t.Annotations)
	order.Shape.Annotations[api.Rotations] = s.rotations()
	order.Render = func(context.Context) (map[string][]byte, *serve.Shape, error) { return data, nil, nil }
	_, _, err = c.WriteOver(ctx, order, live)
	return err
}

func statusAfter(g *v1alpha1.GeneratedSecret, failure *serve.Failure) v1alpha1.Status {
	status := *g.Status.DeepCopy()
	status.ObservedGeneration, status.ObservedRotation = g.Generation, g.Annotations[api.Rotate]
	ready := metav1.Condition{Type: v1alpha1.Ready, Status: metav1.ConditionTrue, Reason: "Generated", Message: "The Secret is current", ObservedGeneration: g.Generation}
	if failure != nil {
		ready.Status, ready.Reason, ready.Message = metav1.ConditionFalse, failure.Reason, event.Shorten(failure.Message)
	}
	meta.SetStatusCondition(&status.Conditions, ready)
	if stalled := ready; failure != nil && !failure.Retry {
		stalled.Type, stalled.Status = v1alpha1.Stalled, metav1.ConditionTrue
		meta.SetStatusCondition(&status.Conditions, stalled)
	} else {
		meta.RemoveStatusCondition(&status.Conditions, v1alpha1.Stalled)
	}
	return status
}
