package main

import (
	"crypto/rsa"
	"fmt"
	"math/rand/v2"
	"runtime"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	sealedapi "github.com/lockstep-secrets/lockstep/api/sealed/v1alpha1"
	"github.com/lockstep-secrets/lockstep/internal/source/sealed"
)

func sealedSecret(namespace, name string, key *rsa.PublicKey, values int) *sealedapi.SealedSecret {
	data := map[string][]byte{}
	for i := range values {
		data[fmt.Sprint("k", i)] = []byte("value")
	}
	s := &sealedapi.SealedSecret{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}
	s.Spec.EncryptedData = must(sealed.SealValues(key, sealed.Label(s), data))
	return s
}

func (b *bench) ring() sealed.Ring {
	return sealed.ReadRing(must(sealed.KeySecrets(b.ctx, b.Client, metav1.NamespaceSystem)))
}

func (b *bench) watchSecrets(namespace string) watch.Interface {
	secrets := b.Client.CoreV1().Secrets(namespace)
	return must(secrets.Watch(b.ctx, metav1.ListOptions{ResourceVersion: must(secrets.List(b.ctx, metav1.ListOptions{Limit: 1})).ResourceVersion}))
}

// pace starts a controller, and times so many Secrets from the first to the last, which leaves its start-up out.
func (b *bench) pace(n int, start func() bool) float64 {
	check(b.kube.DeleteAllOf(b.ctx, &corev1.Secret{}, client.InNamespace("default")))
	w, result := b.watchSecrets("default"), make(chan float64, 1)
	defer w.Stop()
	go func() {
		var first time.Time
		seen := 0
		for change := range w.ResultChan() {
			if change.Type != watch.Added {
				continue
			}
			if seen++; seen == 1 {
				first = time.Now()
			} else if seen == n {
				result <- time.Since(first).Seconds() * float64(n) / float64(n-1)
			}
		}
	}()
	if !start() {
		return 0
	}
	b.until(func() bool { return len(result) > 0 })
	return <-result
}

// newAfterRestart is the median time for a new SealedSecret, made as soon as a restarted operator leads.
func (b *bench) newAfterRestart(label string, key *rsa.PublicKey) float64 {
	var samples []time.Duration
	for i := range 3 {
		b.scaleOperator(0)
		b.scaleOperator(1)
		s, w := sealedSecret("kube-public", fmt.Sprint(label, i), key, 5), b.watchSecrets("kube-public")
		b.until(func() bool { return b.metric(`leader_election_master_status`) == 1 })
		began := time.Now()
		check(b.kube.Create(b.ctx, s))
		<-w.ResultChan()
		samples = append(samples, time.Since(began))
		w.Stop()
	}
	return percentile(samples, 50)
}

func (b *bench) unseal() {
	const objects, values, keys = 200, 5, 12
	b.operator(1)
	b.createAll(keys-1, func(i int) client.Object {
		return must(sealed.NewKey(metav1.NamespaceSystem, time.Now().Add(-time.Duration(i+1)*time.Hour)))
	})
	ring := b.ring()
	newest := &ring[0].Private.PublicKey
	one, began := sealedSecret("default", "x", newest, 50), time.Now()
	must(ring[:1].Decrypt(b.ctx, one))
	operation := time.Since(began).Seconds() / 50
	report("one RSA-4096 operation", operation*1000, "ms", 0)
	alone := b.newAfterRestart("alone", newest)

	b.scaleOperator(0)
	random := rand.New(rand.NewPCG(1, 1))
	for i := range objects {
		check(b.kube.Create(b.ctx, sealedSecret("default", fmt.Sprint("s", i), &ring[random.IntN(keys)].Private.PublicKey, values)))
	}
	ours := b.pace(objects, func() bool { b.scaleOperator(1); return true })
	report("unseal 200 x 5 values, each object under one of 12 keys", ours, "s", 2*objects*values*operation/float64(runtime.NumCPU()))
	b.awaitIdle("sealedsecret", objects)
	report("a new SealedSecret after a restart, none present", alone, "ms", 0)
	report("a new SealedSecret after a restart, 200 present", b.newAfterRestart("crowded", newest), "ms", alone)
	b.scaleOperator(0)
	writes := b.requests("POST|PUT|PATCH", "secrets|sealedsecrets")
	b.scaleOperator(1)
	b.awaitIdle("sealedsecret", objects)
	report("writes for 200 unchanged objects at a restart", b.requests("POST|PUT|PATCH", "secrets|sealedsecrets")-writes, "", 0.5)

	b.scaleOperator(0)
	for _, args := range [][]string{{"--kubeclient-qps=-1"}, {}} {
		stop := func() {}
		if theirs := b.pace(objects, func() (ok bool) { stop, ok = b.peer("sealed-secrets-controller", args...); return ok }); theirs > 0 {
			report("sealed-secrets "+strings.Join(args, " "), theirs, "s", 0)
			report("  Lockstep's share of that", ours/theirs, "", 0.1)
			stop()
		}
	}
}

func (b *bench) memory() {
	b.operator(1)
	fill := func(prefix string, size int) {
		b.createAll(10000, func(i int) client.Object {
			return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: fmt.Sprint(prefix, i)}, Data: map[string][]byte{"k": make([]byte, size)}}
		})
	}
	b.scaleOperator(0)
	fill("large", 10<<10)
	b.scaleOperator(1)
	b.awaitIdle("key", 1)
	ours := b.peak("--mode=") + b.peak("kubeseal")
	report("peak memory beside 10,000 Secrets of 10 KiB, both Deployments", ours, "MiB", 0)

	const calls, everything = "GET|LIST|POST|PUT|PATCH", "pods|deployments|statefulsets|daemonsets|replicasets|jobs|cronjobs|sealedsecrets|generatedsecrets|configmaps"
	unused := func(who string, limit float64) {
		before := b.requests(calls, everything)
		for i := range 100 {
			check(b.kube.Update(b.ctx, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: fmt.Sprint("large", i)}, StringData: map[string]string{"k": who}}))
		}
		time.Sleep(5 * time.Second) // the window of the measurement
		report(who+": API calls for a change to an unused Secret", (b.requests(calls, everything)-before)/100, "", limit)
	}
	unused("Lockstep", 0.05)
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
		if report(peer[0]+": peak memory", last, "MiB", 0); peer[0] == "reloader" {
			unused("Reloader", 0)
		}
		theirs += last
		stop()
	}
	report("  Lockstep's share of their sum", ours/theirs, "", 1.0/6)
}
