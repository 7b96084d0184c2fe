# For a sidecar of argocd-repo-server that has sh, lockstep and kubectl on its PATH.
apiVersion: argoproj.io/v1alpha1
kind: ConfigManagementPlugin
metadata:
  name: lockstep
spec:
  generate:
    command: [sh, -ec]
    args:
      - |
        if [ -f Chart.yaml ]; then
          set -- --release "$ARGOCD_APP_NAME" -n "$ARGOCD_APP_NAMESPACE"
          if [ -n "${ARGOCD_ENV_VALUES:-}" ]; then set -- "$@" -f "$ARGOCD_ENV_VALUES"; fi
          if [ -n "${ARGOCD_ENV_EXISTING:-}" ]; then set -- "$@" --existing "$ARGOCD_ENV_EXISTING"; fi
          manifests=$(lockstep render . "$@")
        else
          manifests=$(kubectl kustomize .)
        fi
        printf '%s\n' "$manifests" | lockstep pin
