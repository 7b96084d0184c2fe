apiVersion: v2
name: shop
version: 1.0.0
description: A faulty example. It keeps its password with lookup, so Argo CD changes it at every sync.
