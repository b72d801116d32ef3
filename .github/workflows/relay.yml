# Test the commit of PyTorch that its cross-repository CI relay (RFC-0050) announces. See docs/github.md.
name: relay

on:
  repository_dispatch:
    types: [pull_request, push, pytorch-pr-trigger]

permissions: {}

# A later event about a pull request, also its closing, ends the run for an earlier one.
concurrency:
  group: >-
    relay-${{ github.event.client_payload.payload.pull_request.number || github.event.client_payload.pr_number
    || github.run_id }}
  cancel-in-progress: true

jobs:
  event:
    name: event
    runs-on: ubuntu-latest
    timeout-minutes: 10
    permissions:
      contents: read
    outputs:
      install: ${{ steps.read.outputs.install }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - name: Read the commit from the event
        id: read
        shell: bash
        run: python3 .github/scripts/relay.py | tee -a "$GITHUB_OUTPUT"

  relay:
    name: relay
    needs: event
    if: needs.event.outputs.install != ''
    uses: ./.github/workflows/matrix.yml # zizmor: ignore[self-repository] actionlint and act do not know `$/`
    permissions:
      contents: read
      packages: read
    with:
      matrix: examples/relay/matrix.yaml
      # It is built in the cell's image, where its code cannot reach the job's token.
      install: ${{ needs.event.outputs.install }}
      timeout-minutes: 360
