apiVersion: v2
name: lockstep-lib
description: Helpers that give a chart a Secret which renders the same every time.
type: library
version: 0.1.0
