apiVersion: v2
name: lockstep
description: Keeps Kubernetes Secrets and the pods that use them in step.
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
