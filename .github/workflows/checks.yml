# The project's own lint, types and tests.
name: checks

on:
  push:
    branches: [main]
  pull_request:
  merge_group:

permissions: {}

concurrency:
  group: checks-${{ github.event.pull_request.number || github.run_id }}
  cancel-in-progress: true

defaults:
  run:
    shell: bash

jobs:
  static:
    name: lint and types
    runs-on: ubuntu-latest
    timeout-minutes: 15
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - run: scripts/nox -s lint types

  tests:
    name: tests
    runs-on: ubuntu-latest
    # .ci/testbed wants Debian and root, and starts an engine of its own, whose storage cannot lie on an overlay.
    container:
      image: mambaorg/micromamba:debian12-slim
      options: --user root --privileged --cgroupns host
      volumes: [/var/tmp]
    timeout-minutes: 120
    permissions:
      contents: read
    steps:
      - name: Install Python and git
        run: apt-get update -qq && apt-get install -y -qq --no-install-recommends git python3-venv
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - name: Test
        run: |
          git config --global --add safe.directory "$PWD"
          exec .ci/run
