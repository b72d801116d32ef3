# The newest release of each framework. Red means that its hooks differ from those of the pinned one.
name: nightly

on:
  schedule:
    - cron: "23 2 * * *"
  workflow_dispatch:
    inputs:
      cells:
        description: Cells, such as "torch_npu paddle_*" (empty for all)

permissions: {}

concurrency:
  group: nightly-${{ github.ref }}

jobs:
  nightly:
    name: nightly
    uses: ./.github/workflows/matrix.yml # zizmor: ignore[self-repository] actionlint and act do not know `$/`
    permissions:
      contents: read
      packages: read
    with:
      cells: ${{ inputs.cells || '' }}
      newest: true
    secrets:
      registry-password: ${{ secrets.HOOKMATRIX_REGISTRY_PASSWORD }}
