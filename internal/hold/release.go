package hold

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/lockstep-secrets/lockstep/api"
	"github.com/lockstep-secrets/lockstep/internal/cluster"
	"github.com/lockstep-secrets/lockstep/internal/control"
	"github.com/lockstep-secrets/lockstep/internal/event"
	"github.com/lockstep-secrets/lockstep/internal/policy"
	"github.com/lockstep-secrets/lockstep/internal/source"
	"github.com/lockstep-secrets/lockstep/internal/stamp"
	"github.com/lockstep-secrets/lockstep/internal/use"
	"github.com/lockstep-secrets/lockstep/internal/workload"
)

// Releaser takes gates off. It runs on every replica, because a gate never expires by itself.
type Releaser struct{ *control.Env }

// group is the held pods of one owner, which share one look at the cluster.
type group struct {
	Namespace string
	Owner     types.UID
}

func groupOf(pod *workload.Pod) group {
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
		return group{pod.Namespace, owner.UID}
	}
	return group{pod.Namespace, pod.UID}
}

// AddTo registers the releaser.
func (r Releaser) AddTo(m manager.Manager) error {
	return control.Loop[group]{Name: "release", Workers: 8, Everywhere: true, Watch: r.watch, Reconcile: r.reconcile}.AddTo(m)
}

func (r Releaser) watch(queue control.Queue[group]) {
	wake := func(namespace string) {
		for _, pod := range r.Cache.Held(namespace) {
			queue.Add(groupOf(pod), false)
		}
	}
	r.OnReset(func() { wake(metav1.NamespaceAll) })
	r.Cache.Pods.OnChange(func(c cluster.Change[*workload.Pod]) {
		if c.New != nil && c.New.Held {
			queue.Add(groupOf(c.New), false)
		}
	})
	r.Cache.Data[use.Secret].OnChange(func(c cluster.Change[*stamp.Data]) { wake(c.Object.Namespace) })
	r.Cache.Sources.OnChange(func(c cluster.Change[*source.Source]) {
		for _, target := range c.Object.Targets {
			wake(target.Namespace)
		}
	})
}

func (r Releaser) reconcile(ctx context.Context, g group) (again time.Duration, err error) {
	look := r.Look(g.Namespace)
	for _, pod := range r.Cache.Held(g.Namespace) {
		if groupOf(pod) != g {
			continue
		}
		wait, failure := r.review(ctx, look, pod)
		if err = errors.Join(err, failure); wait > 0 && (again == 0 || wait < again) {
			again = wait
		}
	}
	return again, err
}

// review releases a pod, or says when to look at it again.
func (r Releaser) review(ctx context.Context, look *cluster.Look, pod *workload.Pod) (time.Duration, error) {
	if pod.Annotations[api.HeldFor] != "" {
		r.Events.Record(held(pod))
	}
	age := time.Since(pod.CreationTimestamp.Time)
	limited, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	f, err := look.Facts(limited, pod, r.HoldTimeout+age)
	if err != nil {
		strict := policy.Of(pod, r.Cache.Chain(pod), r.Cache.Namespace(pod.Namespace).Annotations).Hold == policy.Strict
		if r.Enforcing() && (strict || age < r.HoldTimeout) {
			return 0, err
		}
		return 0, r.release(ctx, pod, "", gaveUp(pod.Reference(), "Its Secrets could not be checked: "+err.Error()))
	}
	for _, bad := range f.Bad {
		r.Events.Record(badRecord(bad))
	}
	now := time.Now()
	switch v := Decide(f, r.Timing, now); {
	case v.Held() && r.Enforcing():
		for _, e := range troubles(f, v, now) {
			r.Events.Record(e)
		}
		// Watches wake the pod for most causes. The poll covers the rest, and a watch that has silently stopped.
		again := min(max(age/10, 500*time.Millisecond), 10*time.Second)
		for _, w := range v.Waits {
			if w.Until.After(now) {
				again = min(again, w.Until.Sub(now))
			}
		}
		return again, nil
	case v.Held():
		return 0, r.release(ctx, pod, stampOf(r.Env, f), released(pod, "Lockstep is not enforcing"))
	case len(v.GaveUp) > 0:
		return 0, r.release(ctx, pod, stampOf(r.Env, f), gaveUp(pod.Reference(), describe(v.GaveUp)))
	}
	return 0, r.release(ctx, pod, stampOf(r.Env, f), released(pod, "nothing that it uses is pending"))
}

func (r Releaser) release(ctx context.Context, pod *workload.Pod, stamp string, e event.Event) error {
	if err := Release(ctx, r.Typed, &pod.ObjectMeta, stamp); err != nil {
		return client.IgnoreNotFound(err)
	}
	r.Events.Record(e)
	return nil
}

// Release takes Lockstep's gate off a pod and leaves any other. With a stamp it applies only to the given
// version of the pod, so that a replica which comes second cannot restamp a pod that has started.
func Release(ctx context.Context, c kubernetes.Interface, pod *metav1.ObjectMeta, stamp string) error {
	var patch struct {
		Metadata metav1.ObjectMeta `json:"metadata"`
		Spec     struct {
			Gates []map[string]string `json:"schedulingGates"`
		} `json:"spec"`
	}
	patch.Metadata.UID = pod.UID
	patch.Spec.Gates = []map[string]string{{"$patch": "delete", "name": api.Gate}}
	if stamp != "" {
		patch.Metadata.ResourceVersion, patch.Metadata.Annotations = pod.ResourceVersion, map[string]string{api.Stamp: stamp}
	}
	body, err := json.Marshal(patch)
	if err == nil {
		_, err = c.CoreV1().Pods(pod.Namespace).Patch(ctx, pod.Name, types.StrategicMergePatchType, body, metav1.PatchOptions{FieldManager: api.FieldManager})
	}
	return err
}

// List finds the held pods of a namespace, or of all, with no cache.
func List(ctx context.Context, c kubernetes.Interface, namespace, selector string) (held []*workload.Pod, _ error) {
	options := metav1.ListOptions{FieldSelector: "spec.nodeName=,status.phase=" + string(corev1.PodPending), LabelSelector: selector, Limit: 500}
	for {
		page, err := c.CoreV1().Pods(namespace).List(ctx, options)
		if err != nil {
			return nil, err
		}
		for i := range page.Items {
			if pod := workload.OfPod(&page.Items[i]); pod.Held {
				held = append(held, pod)
			}
		}
		if options.Continue = page.Continue; page.Continue == "" {
			return held, nil
		}
	}
}
