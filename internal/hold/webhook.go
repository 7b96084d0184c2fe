package hold

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"gomodules.xyz/jsonpatch/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/lockstep-secrets/lockstep/api"
	"github.com/lockstep-secrets/lockstep/internal/cluster"
	"github.com/lockstep-secrets/lockstep/internal/control"
	"github.com/lockstep-secrets/lockstep/internal/event"
	"github.com/lockstep-secrets/lockstep/internal/policy"
	"github.com/lockstep-secrets/lockstep/internal/stamp"
	"github.com/lockstep-secrets/lockstep/internal/workload"
)

// budget leaves a second of the webhook's timeout for the answer.
const budget = 2 * time.Second

// Webhook stamps or gates each new pod. It never refuses one.
type Webhook struct {
	*control.Env
	// CanRelease reports whether this replica could take a gate off again.
	CanRelease func() bool
}

// edit is what admission does to a pod: one of the two, or neither.
type edit struct{ heldFor, stamp string }

// Handle answers the creation of a pod.
func (h *Webhook) Handle(ctx context.Context, request admission.Request) admission.Response {
	var full corev1.Pod
	if json.Unmarshal(request.Object.Raw, &full) != nil || h.System(request.Namespace) {
		return admission.Allowed("")
	}
	pod := workload.OfPod(&full)
	pod.Namespace, pod.CreationTimestamp = request.Namespace, metav1.Now()
	change, events := h.admit(ctx, pod)
	if change != (edit{}) && crowded(&full) {
		change, events = edit{}, []event.Event{{Warning: true, Message: "this pod is neither held nor stamped, because it has more than 200 KiB of annotations"}}
	}
	response := admission.Patched("", change.patch(&full)...)
	for _, e := range events {
		if e.Warning {
			response.Warnings = append(response.Warnings, "Lockstep: "+e.Message)
		}
		// A pod has no UID yet, and so can have no event.
		if e.On.UID != "" && (request.DryRun == nil || !*request.DryRun) {
			h.Events.Record(e)
		}
	}
	return response
}

func (h *Webhook) admit(ctx context.Context, pod *workload.Pod) (edit, []event.Event) {
	cached := policy.Of(pod, h.Cache.Chain(pod), h.Cache.Namespace(pod.Namespace).Annotations)
	if pod.Mirror || len(cached.Uses(pod)) == 0 {
		return edit{}, nil
	}
	mayHold := h.Enforcing() && h.CanRelease() && !pod.Bound
	ctx, cancel := context.WithTimeout(ctx, budget)
	defer cancel()
	f, err := h.Look(pod.Namespace).Recall(ctx, pod, h.HoldTimeout)
	if err != nil {
		if ctx.Err() != nil && mayHold && cached.Hold != policy.Never {
			// A busy API server is when the race is lost, and the releaser has time to look.
			return edit{heldFor: "a look at its Secrets, which the API server was too slow to allow at admission"}, nil
		}
		log.FromContext(ctx).Error(err, "admitting a pod unchecked")
		return edit{}, nil
	}
	var events []event.Event
	for _, bad := range f.Bad {
		events = append(events, badRecord(bad))
	}
	v, owner := Decide(f, h.Timing, time.Now()), f.Chain.Top(pod).Reference()
	switch {
	case v.Held() && mayHold:
		return edit{heldFor: describe(v.Waits)}, events
	case v.Held():
		events = append(events, wouldHold(owner, v))
	case len(v.GaveUp) > 0:
		events = append(events, gaveUp(owner, describe(v.GaveUp)))
	}
	return edit{stamp: stampOf(h.Env, f)}, events
}

func stampOf(env *control.Env, f *cluster.Facts) string {
	s := stamp.Make(env.Key(), f.Pod.Namespace, f.Uses, f.Data, time.Now())
	if len(s.Data) == 0 {
		return ""
	}
	return s.String()
}

// patch touches nothing but Lockstep's own fields. It also clears those of an earlier pass, or of the
// pod that this one was copied from: a second gate of the same name would make the pod invalid.
func (e edit) patch(pod *corev1.Pod) (ops []jsonpatch.Operation) {
	if len(pod.Annotations) == 0 && e != (edit{}) {
		ops = append(ops, jsonpatch.NewOperation("add", "/metadata/annotations", struct{}{}))
	}
	for _, a := range [][2]string{{api.HeldFor, event.Shorten(e.heldFor)}, {api.Stamp, e.stamp}} {
		path := "/metadata/annotations/" + strings.ReplaceAll(a[0], "/", "~1")
		if _, present := pod.Annotations[a[0]]; a[1] != "" {
			ops = append(ops, jsonpatch.NewOperation("add", path, a[1]))
		} else if present {
			ops = append(ops, jsonpatch.NewOperation("remove", path, nil))
		}
	}
	gate := corev1.PodSchedulingGate{Name: api.Gate}
	switch i := slices.Index(pod.Spec.SchedulingGates, gate); {
	case i < 0 && e.heldFor != "":
		ops = append(ops, jsonpatch.NewOperation("add", "/spec/schedulingGates", append(pod.Spec.SchedulingGates, gate)))
	case i >= 0 && e.heldFor == "":
		ops = append(ops, jsonpatch.NewOperation("remove", fmt.Sprintf("/spec/schedulingGates/%d", i), nil))
	}
	return ops
}

// crowded reports whether a stamp might take a pod's annotations past the limit at which the API server would refuse it.
func crowded(pod *corev1.Pod) bool {
	size := 0
	for key, value := range pod.Annotations {
		size += len(key) + len(value)
	}
	return size > 200<<10
}
