package main

import (
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/lockstep-secrets/lockstep/api"
	"github.com/lockstep-secrets/lockstep/test/sandbox"
)

// grow adds namespaces of 200 Secrets and 50 Deployments, each of which opts in to restarts and has 4 pods.
func (b *bench) grow(from, to int) {
	namespace := func(i, each int) string { return fmt.Sprint("n", from+i/each) }
	n := to - from
	b.createAll(n, func(i int) client.Object {
		return &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace(i, 1)}}
	})
	b.createAll(200*n, func(i int) client.Object { return plainSecret(namespace(i, 200), i%200, 32) })
	b.createAll(50*n, func(i int) client.Object {
		name := fmt.Sprint("s", i%50)
		labels, spec := map[string]string{"app": name}, pod("", "", name).Spec
		spec.NodeName = sandbox.NodeName
		return &appsv1.Deployment{
			ObjectMeta: metav1.ObjectMeta{Namespace: namespace(i, 50), Name: name, Annotations: map[string]string{api.Restart: "true"}},
			Spec: appsv1.DeploymentSpec{
				Replicas: new(int32(4)), Selector: &metav1.LabelSelector{MatchLabels: labels},
				Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: spec},
			},
		}
	})
	for i := range n {
		b.until(func() bool {
			ready := int32(0)
			for _, d := range must(b.kube.Typed.AppsV1().Deployments(namespace(i, 1)).List(b.ctx, metav1.ListOptions{})).Items {
				ready += d.Status.ReadyReplicas
			}
			if ready < 200 {
				time.Sleep(time.Second)
			}
			return ready == 200
		})
	}
}

func (b *bench) scale() {
	written := b.count(writes, `"*"`)
	b.operator(1)
	must(b.Programs.Path(b.ctx, "lockstep"))
	var tenth [3]float64
	for _, size := range [][2]int{{0, 10}, {10, 100}} {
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
		fmt.Printf("%d running pods, %d Deployments, %[1]d Secrets\n", 200*size[1], 50*size[1])
		for i, figure := range []struct {
			what, unit string
			value      float64
		}{{"start-up", "s", ready}, {"peak memory", "MiB", memory}, {"lockstep status -A", "s", time.Since(began).Seconds()}} {
			if tenth[i] == 0 {
				tenth[i] = figure.value
				note("  "+figure.what, figure.value, figure.unit)
			} else {
				report("  "+figure.what, figure.value, figure.unit, 10*tenth[i])
			}
		}
		before := written()
		time.Sleep(3 * window)
		report("  writes when idle", written()-before, "", 0)
	}
}
