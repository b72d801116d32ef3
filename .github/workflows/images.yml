# Build and push each cell's image that the registry lacks. The variable HOOKMATRIX_REGISTRY switches this on.
name: images

on:
  push:
    branches: [main]
    paths: [matrix.yaml, "docker/**", src/hookmatrix/engines/containers/recipe.py, .github/workflows/images.yml]
  workflow_dispatch:
    inputs:
      cells:
        description: Cells, such as "torch_npu paddle_*" (empty for all)

permissions: {}

concurrency:
  group: images-${{ github.ref }}

defaults:
  run:
    shell: bash

env:
  HOOKMATRIX_REGISTRY: ${{ vars.HOOKMATRIX_REGISTRY }}

jobs:
  plan:
    name: plan
    if: vars.HOOKMATRIX_REGISTRY != '' || github.event_name == 'workflow_dispatch'
    runs-on: ubuntu-latest
    timeout-minutes: 10
    permissions:
      contents: read
    outputs:
      images: ${{ steps.list.outputs.images }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - name: List the images
        id: list
        env:
          CELLS: ${{ inputs.cells }}
          HARDWARE: ${{ vars.HOOKMATRIX_HARDWARE }}
        run: |
          if [[ -z $HOOKMATRIX_REGISTRY ]]; then
            echo "::error title=hookmatrix::There is nowhere to push; set the repository variable HOOKMATRIX_REGISTRY."
            exit 2
          fi
          read -ra cells <<<"${CELLS//[,[:space:]]/ }"
          images=$(scripts/hookmatrix list --github --devices "cpu,$HARDWARE" "${cells[@]}" |
            jq -c '{include: [.include[] | {id, platform, may_fail}] | unique}')
          echo "images=$images" | tee -a "$GITHUB_OUTPUT"

  push:
    name: ${{ matrix.id }}
    needs: plan
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.images) }}
    # A build needs no device, so the right to push never reaches a self-hosted runner.
    runs-on: ${{ matrix.platform == 'linux/arm64' && 'ubuntu-24.04-arm' || 'ubuntu-latest' }}
    continue-on-error: ${{ matrix.may_fail }}
    timeout-minutes: 120
    permissions:
      contents: read
      packages: write
    env:
      HOOKMATRIX_ENGINE: docker
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - name: Make room for CUDA and CANN
        if: runner.environment == 'github-hosted' && !env.ACT
        run: sudo rm -rf /usr/local/lib/android /usr/local/.ghcup /usr/share/dotnet /usr/share/swift
      - name: Log in to the registry
        env:
          REGISTRY_USER: ${{ vars.HOOKMATRIX_REGISTRY_USER || github.actor }}
          REGISTRY_PASSWORD: ${{ secrets.HOOKMATRIX_REGISTRY_PASSWORD }}
          GHCR_TOKEN: ${{ github.token }}
        run: .github/scripts/registry-login
      - name: Build and push
        env:
          CELL: ${{ matrix.id }}
        run: exec scripts/hookmatrix build "$CELL" --push
