apiVersion: v2
name: shop
version: 2.0.0
description: The same chart with lockstep-lib. It renders the same every time.
dependencies:
  - {name: lockstep-lib, version: 0.1.0, repository: "file://../../charts/lockstep-lib"}
