// Command lockstep-operator runs Lockstep's controllers and webhooks.
package main

import (
	"os"

	"sigs.k8s.io/controller-runtime/pkg/manager/signals"

	"github.com/lockstep-secrets/lockstep/internal/operator"
)

func main() {
	if operator.Command().ExecuteContext(signals.SetupSignalHandler()) != nil {
		os.Exit(1)
	}
}
