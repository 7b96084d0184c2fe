# Helm 4 takes a post-renderer only as a plugin. This one needs lockstep on PATH.
apiVersion: v1
name: lockstep-pin
version: 0.1.0
type: postrenderer/v1
runtime: subprocess
runtimeConfig:
  platformCommand:
    - {command: lockstep, args: [pin]}
