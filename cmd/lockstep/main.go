// Command lockstep is Lockstep's command line.
package main

import (
	"os"

	"github.com/lockstep-secrets/lockstep/internal/cli"
)

func main() { os.Exit(cli.Main()) }
