// Command bench measures Lockstep on the sandbox, and the peers whose programs are on PATH.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/lockstep-secrets/lockstep/internal/cluster"
	"github.com/lockstep-secrets/lockstep/test/sandbox"
)

// bench is one part's own cluster.
type bench struct {
	ctx context.Context
	*sandbox.Cluster
	kube *cluster.Clients
}

func main() {
	only := flag.String("only", "", "the parts to run, separated by commas")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	fmt.Printf("%d cores, %s/%s\n", runtime.NumCPU(), runtime.GOOS, runtime.GOARCH)
	node := os.Getenv(sandbox.NodeVariable)
	for _, part := range []struct {
		name, node string
		run        func(*bench)
	}{{"unseal", node, (*bench).unseal}, {"memory", node, (*bench).memory}, {"latency", "simulated", (*bench).latency}, {"scale", "simulated", (*bench).scale}} {
		if *only == "" || slices.Contains(strings.Split(*only, ","), part.name) {
			check(os.Setenv(sandbox.NodeVariable, part.node))
			run(ctx, part.run)
		}
	}
}

func run(ctx context.Context, part func(*bench)) {
	box := must(sandbox.Start(ctx, os.Stderr))
	defer func() { check(box.Stop()) }()
	part(&bench{ctx, box, must(cluster.Connect(box.Config))})
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

// report prints a figure, and how it stands to its target.
func report(what string, value float64, unit string, limit float64) {
	verdict := ""
	if limit > 0 {
		verdict = fmt.Sprintf("  target %.4g: %s", limit, map[bool]string{true: "met", false: "MISSED"}[value <= limit])
	}
	fmt.Printf("%-70s %9.4g %-5s%s\n", what, value, unit, verdict)
}

func (b *bench) until(holds func() bool) {
	for deadline := time.Now().Add(15 * time.Minute); !holds(); time.Sleep(50 * time.Millisecond) {
		if b.ctx.Err() != nil || time.Now().After(deadline) {
			panic("gave up waiting")
		}
	}
}

func (b *bench) kubectl(args ...string) string { return must(b.Run(b.ctx, "kubectl", args...)) }

func (b *bench) apply(manifest string) {
	cmd := must(b.Command(b.ctx, "kubectl", "apply", "-f", "-"))
	cmd.Stdin, cmd.Stderr = strings.NewReader(manifest), os.Stderr
	check(cmd.Run())
}

func (b *bench) createAll(n int, object func(int) client.Object) {
	var group errgroup.Group
	group.SetLimit(16)
	for i := range n {
		group.Go(func() error { return b.kube.Create(b.ctx, object(i)) })
	}
	check(group.Wait())
}

func (b *bench) pods(namespace, selector string) []corev1.Pod {
	return must(b.Client.CoreV1().Pods(namespace).List(b.ctx, metav1.ListOptions{LabelSelector: selector})).Items
}

const operatorPods = "app.kubernetes.io/component=operator"

// operator stops Lockstep, or runs one replica of it until that leads.
func (b *bench) operator(replicas int, values ...string) {
	check(b.InstallLockstep(b.ctx, append(values, "sealedSecrets.serve=true", fmt.Sprint("replicas=", replicas))...))
	b.until(func() bool { return len(b.pods(sandbox.Namespace, operatorPods)) == replicas })
}

func (b *bench) scaleOperator(replicas int) {
	b.kubectl("-n", sandbox.Namespace, "scale", "deployment", "lockstep", fmt.Sprint("--replicas=", replicas))
	b.until(func() bool { return len(b.pods(sandbox.Namespace, operatorPods)) == replicas })
}

// metric sums the operator's samples whose line matches a pattern. It is -1 until the operator answers.
func (b *bench) metric(pattern string) (sum float64) {
	pod := b.pods(sandbox.Namespace, operatorPods)[0]
	page, err := b.Client.CoreV1().Pods(pod.Namespace).ProxyGet("http", pod.Name, "8081", "metrics", nil).DoRaw(b.ctx)
	if err != nil {
		return -1
	}
	for _, found := range regexp.MustCompile(`(?m)^`+pattern+`.* (\S+)$`).FindAllSubmatch(page, -1) {
		sum += must(strconv.ParseFloat(string(found[1]), 64))
	}
	return sum
}

// awaitIdle waits until a controller has made so many passes, and no queue has work.
func (b *bench) awaitIdle(controller string, passes int) {
	b.until(func() bool {
		time.Sleep(150 * time.Millisecond)
		return b.metric(`controller_runtime_reconcile_total\{controller="`+controller+`"`) >= float64(passes) && b.metric(`(?:workqueue_depth|controller_runtime_active_workers)`) == 0
	})
}

// requests counts the API server's requests for some verbs, but for leases and the checks of a right, which go on by the clock.
func (b *bench) requests(verbs, resources string) (sum float64) {
	page := must(b.Client.Discovery().RESTClient().Get().AbsPath("/metrics").DoRaw(b.ctx))
	for _, found := range regexp.MustCompile(`(?m)^apiserver_request_total\{.*resource="(?:`+resources+`)",scope.*verb="(?:`+verbs+`)".* (\S+)$`).FindAllSubmatch(page, -1) {
		sum += must(strconv.ParseFloat(string(found[1]), 64))
	}
	return sum
}

// peak is the most memory, in MiB, that this cluster's process with an argument has had. It needs Linux.
func (b *bench) peak(argument string) (mib float64) {
	for _, dir := range must(filepath.Glob("/proc/[0-9]*")) {
		read := func(name string) string { text, _ := os.ReadFile(filepath.Join(dir, name)); return string(text) }
		if !strings.Contains(read("cmdline"), "\x00"+argument) || !strings.Contains(read("mountinfo")+read("environ"), b.Dir) {
			continue
		}
		if found := regexp.MustCompile(`VmHWM:\s*(\d+)`).FindStringSubmatch(read("status")); found != nil {
			mib = max(mib, must(strconv.ParseFloat(found[1], 64))/1024)
		}
	}
	return mib
}

func percentile(samples []time.Duration, p int) float64 {
	slices.Sort(samples)
	return float64(samples[(len(samples)-1)*p/100]) / float64(time.Millisecond)
}
