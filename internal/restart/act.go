package restart

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/lockstep-secrets/lockstep/api"
	"github.com/lockstep-secrets/lockstep/internal/event"
	"github.com/lockstep-secrets/lockstep/internal/metrics"
	"github.com/lockstep-secrets/lockstep/internal/stamp"
	"github.com/lockstep-secrets/lockstep/internal/workload"
)

func (j *Judgement) verdictChanged() bool {
	return j.Verdict.Reason != j.Pod.Verdict.Reason || event.Shorten(j.Verdict.Message) != j.Pod.Verdict.Message
}

// writes reports whether a plan would change anything.
func (p *Plan) writes(s *State) bool {
	return p.Action != None || p.Settled.Outcome != s.Last.Outcome ||
		slices.ContainsFunc(p.Pods, func(j *Judgement) bool { return j.Stamp != "" || j.verdictChanged() })
}

// carryOut decides on a live state, and does what that says.
func (c *controller) carryOut(ctx context.Context, s *State, t Target) (Plan, error) {
	plan := c.decide(s, t)
	var err error
	if plan.Action != None {
		var refused *refusal
		if plan, err = c.restart(ctx, s, t, plan); errors.As(err, &refused) {
			plan.refuse(refused)
			err = nil
		}
	}
	if err == nil && plan.Action == None && plan.Settled.Outcome != c.ledger.get(t).Outcome {
		err = c.ledger.put(ctx, t, plan.Settled)
	}
	for _, j := range plan.Pods {
		if j.Pod != plan.Victim {
			err = errors.Join(err, client.IgnoreNotFound(c.publish(ctx, j)))
		}
	}
	return plan, err
}

// refuse turns an action that the cluster did not allow into a wait.
func (p *Plan) refuse(r *refusal) {
	for _, j := range p.Pods {
		if j.Verdict.Reason == api.Restarting {
			j.Verdict.Reason, j.Verdict.Message = api.Blocked, describe(j.Changes)+". "+r.note
		}
	}
	p.Step = Step{Reason: api.Blocked, Note: r.note, Stuck: r.lasting, Again: 2 * time.Second}
	if r.lasting {
		p.Again = 10 * time.Second
	}
}

// restart takes one step. The ledger is written first, so that a crash can cost a slot but never exceed them.
func (c *controller) restart(ctx context.Context, s *State, t Target, plan Plan) (Plan, error) {
	if err := c.rehearse(ctx, plan.Step); err != nil {
		return plan, err
	}
	c.turn.Lock()
	victim := plan.Victim
	var err error
	if plan = c.decide(s, t); plan.Action != None && plan.Victim == victim {
		err = c.ledger.put(ctx, t, plan.Next)
	}
	c.turn.Unlock()
	if err != nil || plan.Action == None || plan.Victim != victim {
		return plan, err
	}
	how := "evicting its pods one at a time"
	switch plan.Action {
	case Patch:
		how = "a rollout"
		var stuck bool
		if stuck, err = c.patchTemplate(ctx, s.Top, plan.Next.Token); err == nil && !stuck {
			plan.Next.Reverted = true
			err = c.ledger.put(ctx, t, plan.Next)
		}
	case RestartAt:
		how = "spec.restartAt"
		_, err = c.patch(ctx, s.Top, plan.Next.Stepped.UTC().Format(time.RFC3339), "spec", "restartAt")
	case Evict:
		err = evict(ctx, c.Clients, &victim.ObjectMeta, metav1.DeleteOptions{})
	default:
		how = "replacing the pod"
		err = c.replacer.begin(ctx, victim)
	}
	if err == nil {
		c.Events.Record(event.Event{On: s.Top.Reference(), Reason: "Restarted", Occasion: plan.Next.Began.UTC().Format(time.RFC3339Nano),
			Message: fmt.Sprintf("Restarted by %s: %s", how, describe(plan.Changes))})
	}
	plan.Again = poll
	return plan, err
}

// rehearse makes sure, before a slot is taken, that the cluster would allow a step.
func (c *controller) rehearse(ctx context.Context, step Step) error {
	if step.Victim == nil {
		return nil
	}
	if step.Action == Replace {
		if err := c.replacer.rehearse(ctx, step.Victim); err != nil {
			return err
		}
	}
	return evict(ctx, c.Clients, &step.Victim.ObjectMeta, metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}})
}

// patchTemplate reports whether the annotation stuck: an admission webhook may take it off again.
func (c *controller) patchTemplate(ctx context.Context, w *workload.Workload, token string) (bool, error) {
	path := []string{"spec", "template", "metadata", "annotations", api.RestartedAt}
	result, err := c.patch(ctx, w, token, path...)
	written, _, _ := unstructured.NestedString(result.Object, path...)
	return written == token, err
}

// patch sets one field, if the workload is still as it was when the decision was made.
func (c *controller) patch(ctx context.Context, w *workload.Workload, value string, path ...string) (*unstructured.Unstructured, error) {
	u := &unstructured.Unstructured{}
	u.SetAPIVersion(w.APIVersion)
	u.SetKind(w.Reference().Kind)
	u.SetNamespace(w.Namespace)
	u.SetName(w.Name)
	u.SetResourceVersion(w.ResourceVersion)
	if err := unstructured.SetNestedField(u.Object, value, path...); err != nil {
		return u, err
	}
	return u, asRefusal(c.Patch(ctx, u, client.Merge), "The workload cannot be patched")
}

// publish writes a pod's corrected stamp and its condition.
func (c *controller) publish(ctx context.Context, j *Judgement) error {
	var patch struct {
		Metadata metav1.ObjectMeta `json:"metadata"`
		Status   corev1.PodStatus  `json:"status,omitzero"`
	}
	send := func(subresources ...string) error {
		body, err := json.Marshal(patch)
		if err == nil {
			_, err = c.Typed.CoreV1().Pods(j.Namespace).Patch(ctx, j.Name, types.StrategicMergePatchType, body, metav1.PatchOptions{FieldManager: api.FieldManager}, subresources...)
		}
		return err
	}
	if j.Stamp != "" {
		// The correction holds only for the containers that were running at this version of the pod.
		patch.Metadata = metav1.ObjectMeta{ResourceVersion: j.ResourceVersion, Annotations: map[string]string{api.Stamp: j.Stamp}}
		if err := send(); err != nil {
			return err
		}
		if j.Annotations[api.Stamp] == "" && j.Annotations[api.HeldFor] == "" && !c.System(j.Namespace) &&
			slices.ContainsFunc(j.Pod.Uses, stamp.Counts) && j.CreationTimestamp.After(c.Identity.Load().Installed) {
			metrics.Unstamped.WithLabelValues().Inc()
		}
	}
	if !j.verdictChanged() {
		return nil
	}
	condition := corev1.PodCondition{Type: api.Current, Status: corev1.ConditionTrue, Reason: "Current", Message: "The pod has the current data", LastTransitionTime: metav1.Now()}
	if v := j.Verdict; v.Stale {
		condition.Status, condition.Reason, condition.Message, condition.LastTransitionTime = corev1.ConditionFalse, v.Reason, event.Shorten(v.Message), metav1.NewTime(v.Since)
	}
	patch.Metadata, patch.Status.Conditions = metav1.ObjectMeta{UID: j.UID}, []corev1.PodCondition{condition}
	return send("status")
}

func (c *controller) reportProblems(s *State) {
	for _, m := range s.Members {
		for _, problem := range m.Policy.Problems {
			c.Events.Record(event.Event{On: s.Top.Reference(), Warning: true, Reason: "BadAnnotation", Message: problem})
		}
	}
}

func (c *controller) reportStep(s *State, p *Plan) {
	on := s.Top.Reference()
	if p.Stuck || p.Reason == api.WouldRestart {
		reason := api.WouldRestart
		if p.Stuck {
			reason = "NotRestarted"
		}
		c.Events.Record(event.Event{On: on, Warning: p.Stuck, Reason: reason, Message: describe(p.Changes) + ". " + p.Note})
	}
	if p.Settled.Outcome == Failed {
		c.Events.Record(event.Event{On: on, Warning: true, Reason: "RestartFailed", Occasion: p.Settled.Began.UTC().String(),
			Message: "The new pods are not becoming ready. While more workloads fail on the new value than work, no others are restarted onto it"})
	}
	for _, j := range p.Pods {
		if j.Verdict.Reason == api.NotOptedIn && (j.Policy.Unheard != "" || j.due()) {
			c.Events.Record(event.Event{On: on, Reason: "NotRestarted", Message: j.Verdict.Message})
		}
	}
}
