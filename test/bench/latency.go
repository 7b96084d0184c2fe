package main

import (
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lockstep-secrets/lockstep/api"
	"github.com/lockstep-secrets/lockstep/test/app"
	"github.com/lockstep-secrets/lockstep/test/sandbox"
)

// pod names a scheduler that does not exist, so that only its admission costs anything.
func pod(namespace, name, secret string) *corev1.Pod {
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}, Spec: corev1.PodSpec{SchedulerName: "none", Containers: []corev1.Container{{
		Name: "app", Image: sandbox.ShellImage, EnvFrom: []corev1.EnvFromSource{{SecretRef: &corev1.SecretEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: secret}}}},
	}}}}
}

// admissions times the creation of 100 pods, at 50 a second.
func (b *bench) admissions(like *corev1.Pod) []time.Duration {
	samples, tick := make([]time.Duration, 100), time.Tick(20*time.Millisecond)
	var group sync.WaitGroup
	for i := range samples {
		<-tick
		group.Go(func() {
			pod, began := like.DeepCopy(), time.Now()
			check(b.kube.Create(b.ctx, pod))
			samples[i] = time.Since(began)
			if (pod.Annotations[api.Stamp] == "") != (pod.Namespace == idle) {
				panic("a pod in " + pod.Namespace + " has the wrong annotations: " + fmt.Sprint(pod.Annotations))
			}
		})
	}
	group.Wait()
	return samples
}

// idle is the namespace in which a webhook that does nothing takes Lockstep's place.
const idle = "idle"

func (b *bench) serveIdleWebhook() (stop func()) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		check(json.NewDecoder(r.Body).Decode(&review))
		review.Request, review.Response = nil, &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true}
		check(json.NewEncoder(w).Encode(review))
	}))
	b.Route(server.Listener.Addr().String())
	b.apply(fmt.Sprintf(`apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: %s}
webhooks:
  - name: %[1]s.sandbox.invalid
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig: {url: %q, caBundle: %s}
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[1]s}}
    rules: [{apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}]`,
		idle, server.URL, must(json.Marshal(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))))
	return server.Close
}

func (b *bench) admission() {
	b.operator(1, `namespaceSelector.matchLabels.kubernetes\.io/metadata\.name=default`)
	defer b.serveIdleWebhook()()
	owners := map[string][]metav1.OwnerReference{}
	for _, namespace := range []string{"default", idle} {
		a := app.App{Cluster: b.Cluster, Namespace: namespace, Helm: "helm4"}
		v := app.Values{Build: "v1", Replicas: 1, Sealed: must(a.Seal(b.ctx, "v1", 1, 1))}
		check(a.Deploy(b.ctx, v, "--wait"))
		owners[namespace] = b.pods(namespace, "app=app")[0].OwnerReferences
	}
	// The ReplicaSet would otherwise answer each of these pods with requests of its own.
	check(b.StopControllers())
	for _, kind := range []string{"a bare Pod", "a pod of a Deployment from Helm"} {
		// The two take turns, so that both meet the same machine. The first turn makes the connections.
		samples := map[string][]time.Duration{}
		for turn := range 16 {
			for namespace, owner := range owners {
				like := pod(namespace, "", "s0")
				if like.GenerateName = "p-"; kind != "a bare Pod" {
					like.OwnerReferences = owner
				}
				if taken := b.admissions(like); turn > 0 {
					samples[namespace] = append(samples[namespace], taken...)
				}
			}
		}
		fmt.Println("creating", kind, "with nothing pending")
		for _, p := range []int{50, 99} {
			note(fmt.Sprintf("  p%d with a webhook that does nothing", p), percentile(samples[idle], p), "ms")
		}
		note("  p50 with Lockstep", percentile(samples["default"], 50), "ms")
		report("  p99 with Lockstep", percentile(samples["default"], 99), "ms", 1.5*percentile(samples[idle], 99))
	}
}

func (b *bench) release() {
	b.operator(1)
	key := &b.ring()[0].Private.PublicKey
	var creates, releases []time.Duration
	for i := range 100 {
		name := fmt.Sprint("late", i)
		held := pod("default", name, name)
		held.Annotations = map[string]string{api.Expect: name + "=1"}
		began := time.Now()
		check(b.kube.Create(b.ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name}}))
		creates = append(creates, time.Since(began))
		check(b.kube.Create(b.ctx, held))
		pods, secrets := must(b.Client.CoreV1().Pods("default").Watch(b.ctx, metav1.ListOptions{ResourceVersion: held.ResourceVersion, FieldSelector: "metadata.name=" + name})), b.watchSecrets("default")
		source := sealedSecret("default", name, key, 1)
		source.Annotations = map[string]string{api.Revision: "1"}
		check(b.kube.Create(b.ctx, source))
		<-secrets.ResultChan()
		began = time.Now()
		for change := range pods.ResultChan() {
			if len(change.Object.(*corev1.Pod).Spec.SchedulingGates) == 0 {
				break
			}
		}
		releases = append(releases, time.Since(began))
		pods.Stop()
		secrets.Stop()
	}
	note("one API write, p99", percentile(creates, 99), "ms")
	report("from the Secret's write to the pod's release, p99", percentile(releases, 99), "ms", 10*percentile(creates, 99))
}
