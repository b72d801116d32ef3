# Require the check "hooks / merge". Inputs, variables and settings: <docs>/github.md
#
# Each cell installs and runs what `install` and `suite` in matrix.yaml name.
# CPU cells run on GitHub's runners. For cells on your own, set the repository variable HOOKMATRIX_HARDWARE to their
# devices, such as npu or cuda,npu.
name: hooks

on:
  push:
    branches: [<branch>]
  pull_request:
  merge_group:
  workflow_dispatch:
    inputs:
      cells:
        description: Cells, such as "torch_npu paddle_*" (empty for all)

permissions: {}

concurrency:
  group: hooks-${{ github.event.pull_request.number || github.run_id }}
  cancel-in-progress: true

jobs:
  hooks:
    # Under another name, a run of a few cells cannot stand in for the required check.
    name: ${{ github.event_name == 'workflow_dispatch' && 'manual' || 'hooks' }}
    uses: <repository>/.github/workflows/matrix.yml@<ref>
    permissions:
      contents: read
      packages: read
    with:
      tool: <repository>@<ref> # change it together with `uses`
      cells: ${{ inputs.cells || '' }}
      # To test a wheel in place of the folder, upload it in a job listed under `needs`, and name the artifact:
      # wheel-artifact: wheel
    secrets:
      registry-password: ${{ secrets.HOOKMATRIX_REGISTRY_PASSWORD }}
