package restart

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/lockstep-secrets/lockstep/internal/cluster"
)

// refusal is the cluster's no to a step.
type refusal struct {
	note    string
	lasting bool // until a person acts
}

func (r *refusal) Error() string { return r.note }

func asRefusal(err error, what string) error {
	if apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) || !apierrors.IsForbidden(err) && !apierrors.IsInvalid(err) && !apierrors.IsBadRequest(err) {
		return err
	}
	return &refusal{fmt.Sprintf("%s: %v", what, err), true}
}

// evict asks for the eviction of one pod, and of no later pod of the same name.
func evict(ctx context.Context, c *cluster.Clients, pod *metav1.ObjectMeta, options metav1.DeleteOptions) error {
	if options.Preconditions == nil {
		options.Preconditions = &metav1.Preconditions{}
	}
	options.Preconditions.UID = &pod.UID
	eviction := &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name}, DeleteOptions: &options}
	// By default the client would obey a budget's Retry-After, and block for up to 100 seconds.
	err := c.Typed.CoreV1().RESTClient().Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("eviction").
		MaxRetries(0).Body(eviction).Do(ctx).Error()
	switch {
	case err == nil, apierrors.IsNotFound(err):
		return nil
	case apierrors.HasStatusCause(err, policyv1.DisruptionBudgetCause), strings.Contains(err.Error(), "more than one PodDisruptionBudget"):
		return explainBudgets(ctx, c, pod)
	}
	return asRefusal(err, "The pod cannot be evicted")
}

func explainBudgets(ctx context.Context, c *cluster.Clients, name *metav1.ObjectMeta) error {
	var pod corev1.Pod
	var budgets policyv1.PodDisruptionBudgetList
	if err := c.Get(ctx, client.ObjectKey{Namespace: name.Namespace, Name: name.Name}, &pod); err != nil {
		return err
	}
	if err := c.List(ctx, &budgets, client.InNamespace(pod.Namespace)); err != nil {
		return err
	}
	return explain(slices.DeleteFunc(budgets.Items, func(b policyv1.PodDisruptionBudget) bool {
		selector, err := metav1.LabelSelectorAsSelector(b.Spec.Selector)
		return err != nil || !selector.Matches(labels.Set(pod.Labels))
	}))
}

// explain says why a pod's budgets have refused its eviction.
func explain(budgets []policyv1.PodDisruptionBudget) *refusal {
	switch {
	case len(budgets) == 0:
		return &refusal{note: "Its eviction waits for a PodDisruptionBudget"}
	case len(budgets) > 1:
		return &refusal{fmt.Sprintf("It can never be evicted, because both the PodDisruptionBudgets %s and %s select it. Change one", budgets[0].Name, budgets[1].Name), true}
	}
	b := budgets[0]
	if b.Status.ObservedGeneration == b.Generation && b.Status.DesiredHealthy >= b.Status.ExpectedPods {
		return &refusal{fmt.Sprintf("The PodDisruptionBudget %s can never allow an eviction: it needs %d of %d pods. Loosen it, or add a replica",
			b.Name, b.Status.DesiredHealthy, b.Status.ExpectedPods), true}
	}
	return &refusal{note: "Its eviction waits for the PodDisruptionBudget " + b.Name}
}
