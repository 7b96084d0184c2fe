package hold

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/lockstep-secrets/lockstep/api"
	"github.com/lockstep-secrets/lockstep/internal/cluster"
	"github.com/lockstep-secrets/lockstep/internal/event"
	"github.com/lockstep-secrets/lockstep/internal/workload"
)

// held says why the pod was gated. That may be over by now, so it comes from the pod's annotation.
func held(pod *workload.Pod) event.Event {
	return event.Event{On: pod.Reference(), Reason: "Held", Message: "Held for " + pod.Annotations[api.HeldFor]}
}

// troubles reports the waits that a person should look at: failed sources, and stalls.
func troubles(f *cluster.Facts, v Verdict, now time.Time) (events []event.Event) {
	if failed := slices.DeleteFunc(slices.Clone(v.Waits), func(w Wait) bool { return !w.Failed }); len(failed) > 0 {
		events = append(events, event.Event{On: f.Pod.Reference(), Warning: true, Reason: "SourceFailed", Message: "Held for " + describe(failed)})
	}
	if stalled := slices.DeleteFunc(slices.Clone(v.Waits), func(w Wait) bool { return now.Before(w.Until) }); len(stalled) > 0 {
		message := "Held past the timeout, because " + stalled[0].Stalled + ". " + describe(stalled) + ". Correct the source, roll back, or run `lockstep release`"
		events = append(events, event.Event{On: f.Pod.Reference(), Warning: true, Reason: "HoldStalled", Message: message})
		if len(f.Chain) > 0 {
			events = append(events, event.Event{On: f.Chain.Top(f.Pod).Reference(), Warning: true, Reason: "HoldStalled", Message: message})
		}
	}
	return events
}

func gaveUp(on corev1.ObjectReference, cause string) event.Event {
	return event.Event{On: on, Warning: true, Reason: "HoldTimedOut", Message: "Starting on the last good data. " + cause}
}

func released(pod *workload.Pod, why string) event.Event {
	return event.Event{On: pod.Reference(), Reason: "Released", Message: "Released: " + why}
}

func wouldHold(on corev1.ObjectReference, v Verdict) event.Event {
	return event.Event{On: on, Reason: "WouldHold", Message: "A pod would have been held for " + describe(v.Waits)}
}

func badRecord(bad cluster.BadRecord) event.Event {
	return event.Event{On: bad.Record, Warning: true, Reason: "BadHelmRecord", Message: bad.String()}
}
