// Command lockstep-operator runs Lockstep's controllers and webhooks.
package main

import (
	"os"

	_ "golang.org/x/crypto/x509roots/fallback" // the image has no certificate authorities of its own
	"sigs.k8s.io/controller-runtime/pkg/manager/signals"

	"github.com/lockstep-secrets/lockstep/internal/operator"
)

func main() {
	if operator.Command().ExecuteContext(signals.SetupSignalHandler()) != nil {
		os.Exit(1)
	}
}
