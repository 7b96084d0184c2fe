# Helm 3 and Helm 4 both load this format.
name: lockstep
version: 0.1.0
usage: keep Secrets and the pods that use them in step
description: Runs Lockstep's command line.
command: $HELM_PLUGIN_DIR/helm-lockstep
