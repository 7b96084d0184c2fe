package keep

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/lockstep-secrets/lockstep/api"
	"github.com/lockstep-secrets/lockstep/internal/cluster"
	"github.com/lockstep-secrets/lockstep/internal/control"
	"github.com/lockstep-secrets/lockstep/internal/event"
	"github.com/lockstep-secrets/lockstep/internal/intent"
	"github.com/lockstep-secrets/lockstep/internal/source"
)

type keeper struct {
	*control.Env
	served []*source.Kind
}

// Register adds the two webhooks. served are the kinds of source whose Secrets this operator writes.
func Register(server webhook.Server, env *control.Env, served []*source.Kind) {
	k := &keeper{env, served}
	env.Webhook(server, "keep", admission.HandlerFunc(k.onRecord))
	env.Webhook(server, "protect", admission.HandlerFunc(k.onDelete))
}

func isDryRun(request admission.Request) bool { return request.DryRun != nil && *request.DryRun }

// onRecord runs when Helm stores a new revision, which is before it applies anything. It never refuses one,
// and it never refuses Helm's delete either: after that, every later Helm 4 upgrade would fail.
func (k *keeper) onRecord(ctx context.Context, request admission.Request) admission.Response {
	ctx, cancel := context.WithTimeout(ctx, 9*time.Second)
	defer cancel()
	response := admission.Allowed("")
	warn := func(format string, args ...any) {
		response.Warnings = append(response.Warnings, "Lockstep: "+fmt.Sprintf(format, args...))
	}
	var stored corev1.Secret
	if json.Unmarshal(request.Object.Raw, &stored) != nil || isDryRun(request) {
		return response
	}
	stored.Namespace = request.Namespace
	t, err := k.transition(ctx, &stored)
	if err != nil {
		warn("no Secret that this revision drops can be kept: %v", err)
		return response
	}
	for _, secret := range t.secrets() {
		if secret.Namespace != stored.Namespace && !slices.Contains(k.RecordNamespaces, stored.Namespace) || secret.Namespace == k.Namespace {
			continue
		}
		var notice string
		if err := retry.RetryOnConflict(retry.DefaultRetry, func() (err error) {
			notice, err = k.keep(ctx, t, secret, request.UserInfo)
			return err
		}); err != nil {
			warn("Secret %s cannot be kept: %v", secret.Name, err)
		} else if notice != "" {
			warn("%s", notice)
		}
	}
	return response
}

func (k *keeper) transition(ctx context.Context, stored *corev1.Secret) (_ *transition, err error) {
	t := &transition{record: intent.RecordOf(stored)}
	if t.next, err = k.Decode(stored); err != nil {
		return nil, fmt.Errorf("its record is ignored: %w", err)
	}
	history, err := k.Records(ctx, stored.Namespace, "name="+t.record.Release)
	if err != nil || len(history) > 0 && history[0].Revision >= t.record.Revision {
		return t, err // Helm is about to be told that this revision exists
	}
	for _, record := range history[:min(len(history), cluster.MaxRevisions)] {
		read, err := k.Manifest(ctx, record)
		if client.IgnoreNotFound(err) != nil {
			return nil, err
		}
		if read.Manifest != nil {
			t.earlier = append(t.earlier, read.Manifest)
		}
		if record.Status == "deployed" {
			break
		}
	}
	return t, nil
}

// keep carries out the plan for one Secret, as far as the person who runs Helm could have done it by hand.
func (k *keeper) keep(ctx context.Context, t *transition, name types.NamespacedName, user authenticationv1.UserInfo) (notice string, _ error) {
	live := &corev1.Secret{}
	if err := k.Get(ctx, name, live); err != nil {
		return "", client.IgnoreNotFound(err)
	}
	users, err := k.Look(name.Namespace).Users(ctx, name.Name)
	p := t.decide(live, users)
	if err != nil || p == (plan{}) {
		return "", err
	}
	secrets := schema.GroupResource{Resource: "secrets"}
	if err := k.authorize(ctx, user, "update", secrets, name); err != nil {
		return "", err
	}
	on := corev1.ObjectReference{APIVersion: "v1", Kind: "Secret", Namespace: name.Namespace, Name: name.Name, UID: live.UID}
	if !k.Enforcing() && (!p.restore || live.Annotations[api.Kept] == "") { // what was kept earlier must still not break a rollback
		if p.restore {
			return "", nil
		}
		if p.notice != "" {
			p.notice = "not enforcing, or else: " + p.notice
			k.Events.Record(event.Event{On: on, Warning: true, Reason: "WouldKeep", Message: t.record.String() + ": " + p.notice})
		}
		return p.notice, nil
	}
	if err := k.markSources(ctx, p, name, user); err != nil {
		return "", err
	}
	if next := p.edit(live, t.record.Release, k.Key(), k.served); !equality.Semantic.DeepEqual(live, next) {
		if err := k.Update(ctx, next); err != nil {
			return "", withoutDetail(err)
		}
	}
	if p.remove {
		if err := k.authorize(ctx, user, "delete", secrets, name); err != nil {
			return "", err
		}
		if err := k.Delete(ctx, live, client.Preconditions{UID: &live.UID}); client.IgnoreNotFound(err) != nil {
			return "", withoutDetail(err)
		}
	}
	if p.notice != "" {
		reason := "Kept"
		if p.remove {
			reason = "DeletedForRollback"
		}
		k.Events.Record(event.Event{On: on, Warning: true, Reason: reason, Message: t.record.String() + ": " + p.notice})
	}
	return p.notice, nil
}

// markSources stops Lockstep's writer from putting back what a dropped source no longer owns, and undoes that if the source returns.
func (k *keeper) markSources(ctx context.Context, p plan, secret types.NamespacedName, user authenticationv1.UserInfo) error {
	sources, err := k.Look(secret.Namespace).Sources(ctx, secret.Name)
	for _, s := range sources {
		is := func(planned *source.Source) bool {
			return planned != nil && intent.SourceKey(planned) == intent.SourceKey(s)
		}
		value := "null"
		if is(p.dropped) {
			value = strconv.Quote(strconv.FormatInt(s.Generation, 10))
		} else if !is(p.successor) || s.Annotations[api.Retired] == "" {
			continue
		}
		if !slices.Contains(k.served, s.Kind) {
			continue
		}
		target := &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: s.APIVersion, Kind: s.Kind.Kind}, ObjectMeta: metav1.ObjectMeta{Namespace: s.Namespace, Name: s.Name}}
		if err := k.authorize(ctx, user, "patch", schema.GroupResource{Group: s.Kind.Group, Resource: s.Kind.Resource}, client.ObjectKeyFromObject(target)); err != nil {
			return err
		}
		patch := fmt.Appendf(nil, `{"metadata": {"annotations": {%q: %s}}}`, api.Retired, value)
		if err := k.Patch(ctx, target, client.RawPatch(types.MergePatchType, patch)); client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return err
}

func (k *keeper) authorize(ctx context.Context, user authenticationv1.UserInfo, verb string, resource schema.GroupResource, name types.NamespacedName) error {
	review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
		User: user.Username, UID: user.UID, Groups: user.Groups, Extra: map[string]authorizationv1.ExtraValue{},
		ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: verb, Group: resource.Group, Resource: resource.Resource, Namespace: name.Namespace, Name: name.Name},
	}}
	for key, values := range user.Extra {
		review.Spec.Extra[key] = authorizationv1.ExtraValue(values)
	}
	if err := k.Create(ctx, review); err != nil || review.Status.Allowed {
		return err
	}
	return fmt.Errorf("%s may not %s %s %s", user.Username, verb, resource, name.Name)
}

// withoutDetail drops the text of a refusal, in which an admission rule may quote the Secret.
func withoutDetail(err error) error {
	if reason := apierrors.ReasonForError(err); reason != metav1.StatusReasonConflict && reason != metav1.StatusReasonUnknown {
		return fmt.Errorf("the API server answered %s", reason)
	}
	return err
}
