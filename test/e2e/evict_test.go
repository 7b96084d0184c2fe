//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/lockstep-secrets/lockstep/api"
	"github.com/lockstep-secrets/lockstep/internal/workload"
)

func budget(app, rule string) string {
	return fmt.Sprintf("apiVersion: policy/v1\nkind: PodDisruptionBudget\nmetadata: {name: %s}\nspec: {selector: {matchLabels: {app: %[1]s}}, %s}", app, rule)
}

func TestEvictionRespectsBudgets(t *testing.T) {
	s := shared(t)
	s.setSecret("db", text{"V": "v1"})
	s.apply(manifest(workload.Deployment, "app", text{api.Restart: "true", api.RestartStrategy: "evict"}, podSpec("db"), "replicas: 3"), budget("app", "maxUnavailable: 0"))
	before := s.awaitValue("app", 3, "V", "v1")
	seen := s.watchPods()
	s.setSecret("db", text{"V": "v2"})
	s.awaitEvent("NotRestarted", "app", "PodDisruptionBudget app can never allow", "3 of 3")
	equal(s, "the pods", uids(s.pods("app=app")), uids(before))

	s.apply(budget("app", "maxUnavailable: 3"))
	s.awaitValue("app", 3, "V", "v2")
	equal(s, "the fewest ready pods", seen.fewestReady("app"), 2)
	equal(s, "the Deployment's generation", get(s, "app", &appsv1.Deployment{}).Generation, 1)
}

func TestOwnerRevertsTheTemplate(t *testing.T) {
	s := shared(t)
	s.setSecret("db", text{"V": "v1"})
	// With minReadySeconds, the rollout cannot finish before it is undone.
	s.apply(manifest(workload.Deployment, "app", optIn, podSpec("db"), "replicas: 2, minReadySeconds: 8"))
	s.awaitValue("app", 2, "V", "v1")
	s.until("the Deployment is available", func() bool { return get(s, "app", &appsv1.Deployment{}).Status.AvailableReplicas == 2 })
	deployments := kube.Typed.AppsV1().Deployments(s.ns)
	s.setSecret("db", text{"V": "v2"})
	s.until("the template is patched", func() bool { return get(s, "app", &appsv1.Deployment{}).Generation == 2 })
	_, err := deployments.Patch(t.Context(), "app", types.MergePatchType, []byte(`{"spec": {"template": {"metadata": {"annotations": null}}}}`), metav1.PatchOptions{})
	s.ok(err)
	s.awaitValue("app", 2, "V", "v2")
	s.awaitEvent("Restarted", "app", "evicting")
	equal(s, "the Deployment's generation", get(s, "app", &appsv1.Deployment{}).Generation, 3)
}

func TestWorkloadsThatAreLeftAlone(t *testing.T) {
	s := shared(t)
	s.setSecret("db", text{"V": "v1"})
	s.kubectl("annotate", "namespace", s.ns, api.Restart+"=true")
	const onDelete = "updateStrategy: {type: OnDelete}"
	s.apply(manifest(workload.Deployment, "paused", nil, podSpec("db")), manifest(workload.BarePod, "bare", nil, podSpec("db")),
		manifest(workload.StatefulSet, "partition", nil, podSpec("db"), "updateStrategy: {rollingUpdate: {partition: 1}}"),
		manifest(workload.StatefulSet, "inherited", nil, podSpec("db"), onDelete), manifest(workload.StatefulSet, "staged", optIn, podSpec("db"), onDelete),
		manifest(workload.Deployment, "refusing", text{api.Restart: "false"}, podSpec("db")))
	before := uids(s.awaitReady("", 6))
	s.kubectl("rollout", "pause", "deployment/paused")
	s.kubectl("set", "env", "statefulset/staged", "A=b")
	s.setSecret("db", text{"V": "v2"})
	for _, name := range []string{"paused", "partition", "staged"} {
		s.awaitVerdict(name, "LeftAlone", name)
		s.awaitEvent("NotRestarted", name, name)
	}
	for _, name := range []string{"bare", "inherited", "refusing"} {
		s.awaitVerdict(name, "NotOptedIn")
	}
	equal(s, "the pods", uids(s.pods("")), before)
	s.kubectl("rollout", "resume", "deployment/paused")
	s.awaitValue("paused", 1, "V", "v2")
}

// installCRD applies another project's own definition of its kind.
func (s *space) installCRD(module, file string) {
	s.Helper()
	path, err := box.Programs.ModuleFile(s.Context(), module, file)
	s.ok(err)
	s.kubectl("apply", "--server-side", "-f", path)
	s.eventually(func() error {
		_, _, err := s.try("", "kubectl", "wait", "--for=condition=Established", "-f", path)
		return err
	})
}

// Argo's controller is not run: the test makes the ReplicaSets that it would.
func TestArgoRollout(t *testing.T) {
	s := shared(t)
	s.installCRD("github.com/argoproj/argo-rollouts@v1.8.3", "manifests/crds/rollout-crd.yaml")
	s.setSecret("db", text{"V": "v1"})
	const auto = "reloader.stakater.com/auto"
	template := "template: {spec: " + podSpec("db") + "}"
	cases := map[string]struct {
		annotations text
		spec, field string
	}{
		"own":        {optIn, template, "{.spec.restartAt}"},
		"referring":  {optIn, "workloadRef: {apiVersion: apps/v1, kind: Deployment, name: x}", "{.spec.restartAt}"},
		"restarting": {text{auto: "true", "reloader.stakater.com/rollout-strategy": "restart"}, template, "{.spec.restartAt}"},
		"rolling":    {text{auto: "true"}, template, `{.spec.template.metadata.annotations.lockstep\.dev/restarted-at}`},
	}
	for name, c := range cases {
		s.apply(fmt.Sprintf("apiVersion: argoproj.io/v1alpha1\nkind: Rollout\nmetadata: {name: %s, annotations: %s}\nspec: {%s}", name, asJSON(c.annotations), c.spec))
		owner := fmt.Sprintf("metadata: {ownerReferences: [{apiVersion: argoproj.io/v1alpha1, kind: Rollout, name: %s, uid: %q, controller: true}], ",
			name, s.kubectl("get", "rollout", name, "-o", "jsonpath={.metadata.uid}"))
		s.apply(strings.Replace(manifest(workload.ReplicaSet, name, nil, podSpec("db")), "metadata: {", owner, 1))
	}
	before := uids(s.awaitReady("", len(cases)))
	s.setSecret("db", text{"V": "v2"})
	for name, c := range cases {
		s.until(name+" has "+c.field, func() bool { return s.kubectl("get", "rollout", name, "-o", "jsonpath="+c.field) != "" })
	}
	s.caughtUp()
	equal(s, "the generations", s.kubectl("get", "rollouts", "-o", "jsonpath={.items[*].metadata.generation}"), "2 2 2 2")
	equal(s, "the pods", uids(s.pods("")), before)
}

func TestBrakes(t *testing.T) {
	needRealNode(t)
	const workloads, limit = 50, 5
	s := alone(t, fmt.Sprint("restart.maxConcurrent=", limit))
	s.setSecret("db", text{"V": "v1"})
	spec := strings.Replace(podSpec("db", "hostNetwork: true"), "env; ", "env; [ $V != bad ] || exit 1; ", 1)
	var all []string
	for i := range workloads {
		all = append(all, manifest(workload.Deployment, fmt.Sprint("app", i), optIn, spec))
	}
	s.apply(all...)
	s.awaitReady("", workloads)

	s.setSecret("db", text{"V": "bad"})
	patched := func() (count int) {
		list, err := kube.Typed.AppsV1().Deployments(s.ns).List(t.Context(), metav1.ListOptions{})
		s.ok(err)
		for _, d := range list.Items {
			if d.Generation > 1 {
				count++
			}
		}
		return count
	}
	s.until("the rest are braked", func() bool { return len(s.events("NotRestarted", "app")) >= workloads-limit })
	s.awaitEvent("NotRestarted", "app", "did not become ready on this value")
	equal(s, "workloads that were restarted onto the bad value", patched(), limit)

	seen := s.watchPods()
	s.setSecret("db", text{"V": "v2"})
	s.until("half are restarted", func() bool { return patched() > workloads/2 })
	for i := range workloads {
		s.awaitValue(fmt.Sprint("app", i), 1, "V", "v2")
	}
	if most := seen.mostAtOnce(); most > limit || most < 2 {
		t.Errorf("%d workloads were restarting at once", most)
	}
}
