apiVersion: v2
name: shop
version: 1.0.0
description: A faulty example. It renders its Secret only on install, so the first upgrade deletes it.
