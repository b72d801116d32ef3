name: hooks

on:
  push:
    branches: [main]
  pull_request:
  merge_group:
  workflow_dispatch:
    inputs:
      cells:
        description: Cells, such as "torch_npu paddle_*" (empty for all)
      install:
        description: Requirements to put on top, such as torch==2.14.0
      suite:
        description: A pytest folder to run in place of the hook suite
      quick:
        description: Only the quick cases
        type: boolean
      libraries:
        description: Real libraries too
        type: boolean
      watch:
        description: Watch the hooks in that folder's tests
        type: boolean
      pytest-args:
        description: Arguments for pytest, such as -k backward

permissions: {}

concurrency:
  group: hooks-${{ github.event.pull_request.number || github.run_id }}
  cancel-in-progress: true

jobs:
  hooks:
    # Under another name, a run of a few cells cannot stand in for the required check.
    name: ${{ github.event_name == 'workflow_dispatch' && 'manual' || 'hooks' }}
    uses: ./.github/workflows/matrix.yml # zizmor: ignore[self-repository] actionlint and act do not know `$/`
    permissions:
      contents: read
      packages: read
    with:
      cells: ${{ inputs.cells || '' }}
      install: ${{ inputs.install || '' }}
      suite: ${{ inputs.suite || '' }}
      quick: ${{ inputs.quick || false }}
      libraries: ${{ inputs.libraries || false }}
      watch: ${{ inputs.watch || false }}
      pytest-args: ${{ inputs.pytest-args || '' }}
    secrets:
      registry-password: ${{ secrets.HOOKMATRIX_REGISTRY_PASSWORD }}
