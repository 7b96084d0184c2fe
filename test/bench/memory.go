package main

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// window is how long requests that should not come are waited for.
const window = 5 * time.Second

func plainSecret(namespace string, i, size int) *corev1.Secret {
	return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: fmt.Sprint("s", i)}, Data: map[string][]byte{"k": make([]byte, size)}}
}

// beside fills the cluster with Secrets of a size, and gives the peak memory of a fresh pod of each of Lockstep's Deployments.
func (b *bench) beside(size int) float64 {
	b.scaleOperator(0)
	check(b.kube.DeleteAllOf(b.ctx, &corev1.Secret{}, client.InNamespace("default")))
	b.createAll(10000, func(i int) client.Object { return plainSecret("default", i, size) })
	b.scaleOperator(1)
	b.awaitIdle("sealing-key", 1)
	return b.peak("--mode=") + b.peak("kubeseal")
}

func (b *bench) memory() {
	calls := b.count(`"*"`, `"*"`)
	b.operator(1)
	small := b.beside(10)
	note("peak memory beside 10,000 Secrets of 10 bytes, both Deployments", small, "MiB")
	ours := b.beside(10 << 10)
	note("  of 10 KiB", ours, "MiB")

	unused := func(size int) float64 {
		before := calls()
		for i := range 100 {
			check(b.kube.Update(b.ctx, plainSecret("default", i, size)))
		}
		time.Sleep(window)
		return calls() - before
	}
	report("API calls for 100 changes to unused Secrets", unused(10<<10+1), "", 0)
	b.scaleOperator(0)
	theirs := 0.0
	for _, peer := range [][2]string{{"sealed-secrets-controller", "--key-size=4096"}, {"reloader", "--log-level=info"}} {
		stop, ok := b.peer(peer[0], peer[1])
		if !ok {
			return
		}
		last := 0.0
		b.until(func() bool { // its memory has passed that of the values, and stopped growing
			time.Sleep(3 * time.Second)
			now, before := b.peak(peer[1]), last
			last = now
			return now > 100 && now == before
		})
		if note(peer[0]+": peak memory", last, "MiB"); peer[0] == "reloader" {
			note("reloader: API calls for 100 changes to unused Secrets", unused(10<<10+2), "")
		}
		theirs += last
		stop()
	}
	report("Lockstep's share of their memory", ours/theirs, "", 1.0/6)
}
