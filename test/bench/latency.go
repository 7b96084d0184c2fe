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
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/lockstep-secrets/lockstep/api"
	"github.com/lockstep-secrets/lockstep/test/sandbox"
)

// pod names a scheduler that does not exist, so that only its admission costs anything.
func pod(namespace, name, secret string) *corev1.Pod {
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}, Spec: corev1.PodSpec{SchedulerName: "none", Containers: []corev1.Container{{
		Name: "app", Image: sandbox.ShellImage, EnvFrom: []corev1.EnvFromSource{{SecretRef: &corev1.SecretEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: secret}}}},
	}}}}
}

// admissions times the creation of pods, at 50 a second.
func (b *bench) admissions(prefix string) []time.Duration {
	samples, tick := make([]time.Duration, 600), time.Tick(20*time.Millisecond)
	var group sync.WaitGroup
	for i := range samples {
		<-tick
		group.Go(func() {
			began := time.Now()
			check(b.kube.Create(b.ctx, pod("default", fmt.Sprint(prefix, i), "db")))
			samples[i] = time.Since(began)
		})
	}
	group.Wait()
	return samples[100:] // after connections are made
}

func (b *bench) latency() {
	b.operator(1)
	key := &b.ring()[0].Private.PublicKey
	check(b.kube.Create(b.ctx, sealedSecret("default", "db", key, 1)))
	b.awaitIdle("sealedsecret", 1)
	ours := b.admissions("ours")

	var writes, releases []time.Duration
	for i := range 100 {
		name := fmt.Sprint("late", i)
		held := pod("default", name, name)
		held.Annotations = map[string]string{api.Expect: name + "=1"}
		began := time.Now()
		check(b.kube.Create(b.ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name}}))
		writes = append(writes, time.Since(began))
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
	report("one API write, p99", percentile(writes, 99), "ms", 0)
	report("from the Secret's write to the pod's release, p99", percentile(releases, 99), "ms", 10*percentile(writes, 99))

	b.scaleOperator(0)
	idle := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		check(json.NewDecoder(r.Body).Decode(&review))
		review.Request, review.Response = nil, &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true}
		check(json.NewEncoder(w).Encode(review))
	}))
	defer idle.Close()
	b.Route(idle.Listener.Addr().String())
	config := must(b.Client.AdmissionregistrationV1().MutatingWebhookConfigurations().Get(b.ctx, "lockstep", metav1.GetOptions{}))
	hook := &config.Webhooks[0]
	hook.ClientConfig.Service, hook.ClientConfig.URL, *hook.FailurePolicy = nil, &idle.URL, "Fail"
	hook.ClientConfig.CABundle = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: idle.Certificate().Raw})
	check(b.kube.Update(b.ctx, config))
	b.until(func() bool { return b.kube.Create(b.ctx, pod("default", "probe", "db"), client.DryRunAll) == nil })
	nothing := b.admissions("nothing")
	for _, p := range []int{50, 99} {
		report(fmt.Sprintf("creating a pod with a webhook that does nothing, p%d", p), percentile(nothing, p), "ms", 0)
		report(fmt.Sprintf("creating a pod with Lockstep, p%d", p), percentile(ours, p), "ms", 1.5*percentile(nothing, p))
	}
}
