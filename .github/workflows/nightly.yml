# The newest release of each framework; real libraries, other Pythons and the causes' scripts in the pinned one.
# Red means a change in hooks.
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

  libraries:
    name: ${{ matrix.name }}
    if: ${{ !inputs.cells }}
    strategy:
      fail-fast: false
      matrix:
        name: [pinned-libraries, newest-libraries]
    uses: ./.github/workflows/matrix.yml # zizmor: ignore[self-repository]
    permissions:
      contents: read
      packages: read
    with:
      cells: torch_* paddle_*
      libraries: true
      newest-libraries: ${{ matrix.name == 'newest-libraries' }}
      pytest-args: libraries
      artifact-prefix: ${{ matrix.name }}
    secrets:
      registry-password: ${{ secrets.HOOKMATRIX_REGISTRY_PASSWORD }}

  pythons:
    name: pythons
    if: ${{ !inputs.cells }}
    uses: ./.github/workflows/matrix.yml # zizmor: ignore[self-repository]
    permissions:
      contents: read
      packages: read
    with:
      matrix: examples/pythons/matrix.yaml
      artifact-prefix: pythons
    secrets:
      registry-password: ${{ secrets.HOOKMATRIX_REGISTRY_PASSWORD }}

  host:
    name: host ${{ matrix.python }}
    if: ${{ !inputs.cells }}
    strategy:
      fail-fast: false
      matrix:
        python: ["3.10", "3.14"]
    runs-on: ubuntu-latest
    timeout-minutes: 120
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - name: Run the unit tests, and those that are too long for the gate
        env:
          PYTHON: ${{ matrix.python }}
        # Without the option, nox may pass over a session whose Python it cannot get.
        run: exec scripts/nox --error-on-missing-interpreters -s "host-$PYTHON" -- tests/unit tests/long

  causes:
    name: causes ${{ matrix.framework }}
    if: ${{ !inputs.cells }}
    strategy:
      fail-fast: false
      matrix:
        framework: [torch, paddle, mindspore, jittor]
    runs-on: ubuntu-latest
    timeout-minutes: 60
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - name: Run each cause's script and workaround
        env:
          FRAMEWORK: ${{ matrix.framework }}
        run: exec scripts/nox -s "causes($FRAMEWORK)"
      - name: Do the same for the libraries' causes
        if: ${{ !cancelled() && hashFiles(format('tests/libraries/expectations/{0}.toml', matrix.framework)) != '' }}
        env:
          FRAMEWORK: ${{ matrix.framework }}
          HOOKMATRIX_LIBRARIES: "true"
        run: exec scripts/nox -s "causes($FRAMEWORK)" -- --suite "$PWD/tests/libraries"

  aot-inductor:
    name: AOTInductor
    if: ${{ !inputs.cells }}
    runs-on: ubuntu-latest
    timeout-minutes: 60
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - name: Run the mode that is too slow for the other cells
        run: exec scripts/hookmatrix run --matrix examples/aot_inductor/matrix.yaml

  pages:
    name: pages
    needs: nightly
    if: ${{ !cancelled() && vars.HOOKMATRIX_PAGES == 'true' && !inputs.cells }}
    uses: ./.github/workflows/pages.yml # zizmor: ignore[self-repository]
    permissions:
      pages: write # to publish the page
      id-token: write # to prove to GitHub Pages which workflow publishes
