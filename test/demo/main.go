// Command demo runs the race between a Helm upgrade and its SealedSecrets, with holds off and then on.
// With -stay it leaves the cluster running instead.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/lockstep-secrets/lockstep/api"
	"github.com/lockstep-secrets/lockstep/test/app"
	"github.com/lockstep-secrets/lockstep/test/sandbox"
)

const secrets, keys, ingresses, replicas = 10, 30, 150, 4

func main() {
	stay := flag.Bool("stay", false, "leave the cluster running until Ctrl-C")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, *stay)
	interrupted := ctx.Err() != nil
	stop()
	if err != nil && !interrupted {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, stay bool) (err error) {
	c, err := sandbox.Start(ctx, os.Stderr)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, c.Stop()) }()
	if err := c.InstallLockstep(ctx, "sealedSecrets.serve=true"); err != nil {
		return err
	}
	if stay {
		return play(ctx, c)
	}
	fmt.Printf("\nOne `helm upgrade` takes %d SealedSecrets of %d values from v1 to v2, and replaces %d pods. The chart also has %d Ingresses.\n",
		secrets, keys, replicas, ingresses)
	without, err := race(ctx, c, "off", "never")
	if err != nil {
		return err
	}
	with, err := race(ctx, c, "on", "auto")
	if err != nil {
		return err
	}
	fmt.Printf("\nPods that started on an old value: %d of %d with holds off, %d of %[2]d with holds on.\n", without, replicas, with)
	if with > 0 {
		return errors.New("a held pod started on an old value")
	}
	return nil
}

func race(ctx context.Context, c *sandbox.Cluster, label, mode string) (stale int, err error) {
	fmt.Printf("\nHolds %s (%s: %s)\n", label, api.Hold, mode)
	a := app.App{Cluster: c, Namespace: "holds-" + label, Helm: "helm4"}
	var starts []app.Start
	for _, version := range []string{"v1", "v2"} {
		v := app.Values{Build: version, Replicas: replicas, Ingresses: ingresses, Annotations: map[string]string{api.Hold: mode}}
		if v.Sealed, err = a.Seal(ctx, version, secrets, keys); err != nil {
			return 0, err
		}
		if err := a.Deploy(ctx, v, "--wait"); err != nil {
			return 0, err
		}
		if starts, err = a.Starts(ctx, v); err != nil {
			return 0, err
		}
	}
	for _, start := range starts {
		verdict := "current"
		if !slices.Equal(start.Versions(), []string{"v2"}) {
			stale, verdict = stale+1, "STALE"
		}
		fmt.Printf("  %-22s started with %-10s %s\n", start.Pod, strings.Join(start.Versions(), " and "), verdict)
	}
	return stale, nil
}

func play(ctx context.Context, c *sandbox.Cluster) error {
	tools, err := c.Tools(ctx, map[string]string{"kubectl": "kubectl", "helm": "helm4", "kubeseal": "kubeseal", "lockstep": "lockstep"})
	if err != nil {
		return err
	}
	fmt.Printf("\nThe cluster runs, with Lockstep in it, until Ctrl-C. Its one image is %s. In another terminal:\n\n", sandbox.ShellImage)
	fmt.Printf("  export KUBECONFIG=%s PATH=%s:$PATH\n\n", c.Kubeconfig, tools)
	<-ctx.Done()
	return nil
}
