# Generated programs with a fresh seed, in each CPU cell. Red means a finding to look at, and no change in hooks.
name: hunt

on:
  schedule:
    - cron: "23 4 * * *"
  workflow_dispatch:

permissions: {}

concurrency:
  group: hunt-${{ github.ref }}

jobs:
  hunt:
    name: hunt ${{ matrix.id }}
    strategy:
      fail-fast: false
      matrix:
        id: [torch_cpu, paddle_cpu, mindspore_cpu, jittor_cpu]
    runs-on: ubuntu-latest
    timeout-minutes: 120
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - name: Hunt with a fresh seed
        env:
          CELL: ${{ matrix.id }}
          _HOOKMATRIX_ARTIFACT: hunt-${{ matrix.id }}
        # A job that is run again keeps its run's id, and so tries the same programs.
        run: exec scripts/hookmatrix hunt "$CELL" --minutes 30 --seed $((GITHUB_RUN_ID % 2 ** 32))
      - name: Show the summary
        if: always()
        run: if [[ -f reports/summary.md ]]; then cat reports/summary.md >>"$GITHUB_STEP_SUMMARY"; fi
      - name: Upload the report and the findings
        if: always()
        uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: hunt-${{ matrix.id }}
          path: reports
          overwrite: true
