// Package workload reduces pods and their owners to what Lockstep decides on.
package workload

import (
	"maps"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	"github.com/lockstep-secrets/lockstep/api"
	"github.com/lockstep-secrets/lockstep/internal/object"
	"github.com/lockstep-secrets/lockstep/internal/use"
)

// The kinds that Lockstep knows. A kind of another group carries that group, so it cannot be taken for one of these.
const (
	Deployment            = "Deployment"
	StatefulSet           = "StatefulSet"
	DaemonSet             = "DaemonSet"
	ReplicaSet            = "ReplicaSet"
	ReplicationController = "ReplicationController"
	Job                   = "Job"
	CronJob               = "CronJob"
	Rollout               = "Rollout.argoproj.io"
	BarePod               = "Pod"
)

// KindOf names a kind as Workload.Kind does.
func KindOf(apiVersion, kind string) string {
	groupKind := schema.FromAPIVersionAndKind(apiVersion, kind).GroupKind()
	if groupKind.Group == appsv1.GroupName || groupKind.Group == batchv1.GroupName {
		return kind
	}
	return groupKind.String()
}

// Workload is an owner of pods.
type Workload struct {
	metav1.ObjectMeta
	APIVersion, Kind string

	Template    string // a digest, equal between a Deployment and its current ReplicaSet
	Uses        []use.Use
	RestartedAt string
	RestartAt   time.Time // an Argo Rollout replaces the pods that are older
	Written     time.Time // when a deployer last wrote the template
	Revision    string    // the Pod.Revision of pods of the current template

	Replicas, Ready int32
	Observed        bool // its controller has seen this generation
	Paused          bool
	OnDelete        bool
	Partitioned     bool
	Reused          bool // a ReplicaSet that a rollback came back to
}

// Of reduces a workload of a built-in kind. Of any other kind it keeps the metadata.
func Of(o metav1.Object) *Workload {
	w := &Workload{ObjectMeta: object.Meta(o), APIVersion: "apps/v1", Observed: true}
	w.Written = object.Written(o, func(e metav1.ManagedFieldsEntry) bool { return object.Anyone(e) && e.Manager != api.FieldManager }, "template")
	scale := func(replicas *int32, ready int32, observed int64) {
		w.Replicas, w.Ready, w.Observed = ptr.Deref(replicas, 1), ready, observed >= w.Generation
	}
	var template *corev1.PodTemplateSpec
	switch o := o.(type) {
	case *appsv1.Deployment:
		w.Kind, template, w.Paused = Deployment, &o.Spec.Template, o.Spec.Paused
		scale(o.Spec.Replicas, o.Status.ReadyReplicas, o.Status.ObservedGeneration)
	case *appsv1.StatefulSet:
		w.Kind, template, w.Revision = StatefulSet, &o.Spec.Template, o.Status.UpdateRevision
		w.OnDelete = o.Spec.UpdateStrategy.Type == appsv1.OnDeleteStatefulSetStrategyType
		w.Partitioned = o.Spec.UpdateStrategy.RollingUpdate != nil && ptr.Deref(o.Spec.UpdateStrategy.RollingUpdate.Partition, 0) > 0
		scale(o.Spec.Replicas, o.Status.ReadyReplicas, o.Status.ObservedGeneration)
	case *appsv1.DaemonSet:
		w.Kind, template, w.Revision = DaemonSet, &o.Spec.Template, o.Annotations[appsv1.DeprecatedTemplateGeneration]
		w.OnDelete = o.Spec.UpdateStrategy.Type == appsv1.OnDeleteDaemonSetStrategyType
		scale(&o.Status.DesiredNumberScheduled, o.Status.NumberReady, o.Status.ObservedGeneration)
	case *appsv1.ReplicaSet:
		w.Kind, template = ReplicaSet, &o.Spec.Template
		_, w.Reused = o.Annotations["deployment.kubernetes.io/revision-history"]
		scale(o.Spec.Replicas, o.Status.ReadyReplicas, o.Status.ObservedGeneration)
	case *corev1.ReplicationController:
		w.APIVersion, w.Kind, template = "v1", ReplicationController, o.Spec.Template
		scale(o.Spec.Replicas, o.Status.ReadyReplicas, o.Status.ObservedGeneration)
	case *batchv1.Job:
		w.APIVersion, w.Kind, template = "batch/v1", Job, &o.Spec.Template
	case *batchv1.CronJob:
		w.APIVersion, w.Kind, template = "batch/v1", CronJob, &o.Spec.JobTemplate.Spec.Template
	}
	if template != nil {
		t := *template
		t.Labels = maps.Clone(t.Labels)
		delete(t.Labels, appsv1.DefaultDeploymentUniqueLabelKey)
		w.Template, w.RestartedAt = object.Digest(t), t.Annotations[api.RestartedAt]
		if w.Kind != ReplicaSet || w.OwnerReferences == nil {
			w.Uses = TemplateUses(&t, o)
		}
	}
	return w
}

// unread stands for an owner of which only the reference is known.
func unread(namespace string, ref *metav1.OwnerReference) *Workload {
	return &Workload{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: ref.Name, UID: ref.UID},
		APIVersion: ref.APIVersion, Kind: KindOf(ref.APIVersion, ref.Kind), Observed: true,
	}
}

// Follow corrects Written with what was seen before, if anything.
func (w *Workload) Follow(last *Workload, now time.Time) {
	switch {
	case last == nil || last.UID != w.UID:
		w.Written = object.Sharpen(w.Written, now)
	case w.Template != last.Template && (w.RestartedAt == last.RestartedAt || w.RestartedAt == ""):
		w.Written = object.Noticed(w.Written, last.Written, now)
	case w.Written.After(last.Written):
		w.Written = object.Sharpen(w.Written, now)
	default:
		w.Written = last.Written
	}
}

// Reference points an event at the workload.
func (w *Workload) Reference() corev1.ObjectReference {
	return corev1.ObjectReference{APIVersion: w.APIVersion, Kind: schema.ParseGroupKind(w.Kind).Kind, Namespace: w.Namespace, Name: w.Name, UID: w.UID}
}

func (w *Workload) String() string { return schema.ParseGroupKind(w.Kind).Kind + "/" + w.Name }
