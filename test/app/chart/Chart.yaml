apiVersion: v2
name: app
description: A Deployment and its SealedSecrets. Each pod prints the environment that it started with.
version: 1.0.0
