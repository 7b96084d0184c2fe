package workload

import (
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lockstep-secrets/lockstep/api"
	"github.com/lockstep-secrets/lockstep/internal/object"
	"github.com/lockstep-secrets/lockstep/internal/use"
)

// Pod is what Lockstep needs to know of a pod.
type Pod struct {
	metav1.ObjectMeta
	Uses     []use.Use
	Revision string // of its StatefulSet's or DaemonSet's template
	Starts   []Start
	Verdict  Verdict
	// ReadySince is zero for a pod that is not ready.
	ReadySince time.Time

	Held      bool
	Bound     bool
	Ready     bool
	Finished  bool
	Crashed   bool // a container has failed at least once
	Replacing bool
	Lasting   bool // restartPolicy Always
	Mirror    bool
}

// Start is when a container last read its data.
type Start struct {
	Container string
	Env       time.Time // when it was last created
	Volumes   time.Time // a restarted container finds its volumes as they were
}

// Verdict is the pod's Current condition.
type Verdict struct {
	Stale           bool
	Reason, Message string
	Since           time.Time
}

// OfPod reduces a pod.
func OfPod(pod *corev1.Pod) *Pod {
	_, mirror := pod.Annotations[corev1.MirrorPodAnnotationKey]
	p := &Pod{
		ObjectMeta: object.Meta(pod), Uses: use.Of(&pod.Spec),
		Revision: pod.Labels["pod-template-generation"],
		Held:     slices.Contains(pod.Spec.SchedulingGates, corev1.PodSchedulingGate{Name: api.Gate}),
		Bound:    pod.Spec.NodeName != "",
		Finished: pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed,
		Lasting:  pod.Spec.RestartPolicy == corev1.RestartPolicyAlways,
		Mirror:   mirror, Replacing: slices.Contains(pod.Finalizers, api.Replacing),
	}
	if p.Revision == "" {
		p.Revision = pod.Labels[appsv1.ControllerRevisionHashLabelKey]
	}
	for _, c := range pod.Status.Conditions {
		switch {
		case c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue:
			p.Ready, p.ReadySince = true, c.LastTransitionTime.Time
		case c.Type == api.Current && c.Status == corev1.ConditionFalse:
			p.Verdict = Verdict{Stale: true, Reason: c.Reason, Message: c.Message, Since: c.LastTransitionTime.Time}
		}
	}
	for _, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses, pod.Status.EphemeralContainerStatuses) {
		p.Crashed = p.Crashed || c.RestartCount > 0
		if at := startedAt(&c); !at.IsZero() {
			start := Start{Container: c.Name, Env: at, Volumes: at}
			if c.RestartCount > 0 && pod.Status.StartTime != nil {
				start.Volumes = pod.Status.StartTime.Time
			}
			p.Starts = append(p.Starts, start)
		}
	}
	return p
}

func startedAt(c *corev1.ContainerStatus) time.Time {
	switch {
	case c.State.Running != nil:
		return c.State.Running.StartedAt.Time
	case c.State.Terminated != nil:
		return c.State.Terminated.StartedAt.Time
	case c.LastTerminationState.Terminated != nil:
		return c.LastTerminationState.Terminated.StartedAt.Time
	}
	return time.Time{}
}

// Active reports whether the pod runs, or is still meant to.
func (p *Pod) Active() bool { return !p.Finished && p.DeletionTimestamp == nil }

// Reference points an event at the pod.
func (p *Pod) Reference() corev1.ObjectReference {
	return corev1.ObjectReference{APIVersion: "v1", Kind: BarePod, Namespace: p.Namespace, Name: p.Name, UID: p.UID}
}

// Started is when the first of some uses was read. It is zero if none has been.
func (p *Pod) Started(uses []use.Use) (first time.Time) {
	for _, u := range uses {
		for _, start := range p.Starts {
			at := start.Env
			if u.How == use.Volume || u.How == use.SubPath {
				at = start.Volumes
			}
			if (u.Container == start.Container || u.Container == "") && (first.IsZero() || at.Before(first)) {
				first = at
			}
		}
	}
	return first
}
