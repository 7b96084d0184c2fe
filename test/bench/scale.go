package main

import (
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// grow adds namespaces of 50 ReplicaSets, each with 4 pods, and 200 Secrets.
func (b *bench) grow(from, to int) {
	namespace := func(i, each int) string { return fmt.Sprint("n", from+i/each) }
	n := to - from
	b.createAll(n, func(i int) client.Object {
		return &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace(i, 1)}}
	})
	b.createAll(200*n, func(i int) client.Object {
		return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: namespace(i, 200), Name: fmt.Sprint("s", i%200)}, StringData: map[string]string{"k": "v"}}
	})
	b.createAll(50*n, func(i int) client.Object {
		name := fmt.Sprint("s", i%50)
		labels := map[string]string{"app": name}
		return &appsv1.ReplicaSet{ObjectMeta: metav1.ObjectMeta{Namespace: namespace(i, 50), Name: name}, Spec: appsv1.ReplicaSetSpec{
			Replicas: new(int32(4)), Selector: &metav1.LabelSelector{MatchLabels: labels},
			Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: pod("", "", name).Spec},
		}}
	})
	b.until(func() bool {
		time.Sleep(2 * time.Second)
		page := must(b.Client.CoreV1().Pods("").List(b.ctx, metav1.ListOptions{Limit: 1}))
		return page.RemainingItemCount != nil && *page.RemainingItemCount >= int64(200*to)
	})
}

func (b *bench) scale() {
	b.operator(1)
	must(b.Programs.Path(b.ctx, "lockstep"))
	var limits [3]float64
	for _, size := range [][2]int{{0, 10}, {10, 100}} {
		label := fmt.Sprintf("%d pods, %d workloads, %[1]d Secrets: ", 200*size[1], 50*size[1])
		b.grow(size[0], size[1])
		b.awaitIdle("restart", 1)
		b.scaleOperator(0)
		b.scaleOperator(1)
		began := time.Now()
		b.until(func() bool { return b.metric(`leader_election_master_status`) >= 0 })
		ready := time.Since(began).Seconds()
		b.awaitIdle("restart", 50*size[1])
		memory := b.peak("--mode=")
		began = time.Now()
		must(b.Run(b.ctx, "lockstep", "status", "-A"))
		for i, figure := range []struct {
			what, unit string
			value      float64
		}{{"start-up", "s", ready}, {"peak memory", "MiB", memory}, {"lockstep status -A", "s", time.Since(began).Seconds()}} {
			report(label+figure.what, figure.value, figure.unit, limits[i])
			limits[i] = 10 * figure.value
		}
		writes := func() float64 {
			return b.requests("POST|PUT|PATCH|DELETE", "pods|secrets|configmaps|events|replicasets")
		}
		before := writes()
		time.Sleep(5 * time.Second) // the window of the measurement
		report(label+"writes in 5 idle seconds", writes()-before, "", 0.5)
	}
}
