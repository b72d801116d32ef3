# Plan the cells, run each in a job of its own, and merge the results. Require the job `merge`. See docs/github.md.
name: matrix

on:
  workflow_call:
    inputs:
      tool:
        description: Where to get hookmatrix, as OWNER/REPO@REF. Empty if the calling repository is hookmatrix.
        type: string
        default: ""
      cells:
        description: Names or globs, separated by spaces. Empty means every cell on the devices that are switched on.
        type: string
        default: ""
      matrix:
        description: The matrix file. Empty means matrix.yaml, else the built-in one.
        type: string
        default: ""
      suite:
        description: A pytest folder to run in place of the hook suite.
        type: string
        default: ""
      wheel-artifact:
        description: An artifact of this run. Every wheel in it is installed on top of each cell.
        type: string
        default: ""
      install:
        description: Wheels, folders or requirements to install on top of each cell, as shell words.
        type: string
        default: ""
      newest:
        description: Move each framework to its newest release.
        type: boolean
        default: false
      quick:
        description: Run only the hook cases that catch the most in the least time.
        type: boolean
        default: false
      libraries:
        description: Run the cases of real libraries beside the hook suite, in their pinned releases.
        type: boolean
        default: false
      newest-libraries:
        description: Run those cases in the newest releases that suit each cell's framework.
        type: boolean
        default: false
      watch:
        description: Watch the hooks in your own suite. A finding fails its test.
        type: boolean
        default: false
      pytest-args:
        description: Arguments for pytest, as shell words.
        type: string
        default: ""
      artifact-prefix:
        description: How the artifacts' names begin. Each call in one run needs its own.
        type: string
        default: hookmatrix
      timeout-minutes:
        description: The limit for one cell's job, with its build and its wait for a card.
        type: number
        default: 120
    secrets:
      registry-password:
        description: The password for the variable HOOKMATRIX_REGISTRY. ghcr.io needs none.
        required: false

permissions: {}

defaults:
  run:
    shell: bash

env:
  TOOL_DIR: ${{ inputs.tool && '.hookmatrix/tool' || '.' }}
  HOOKMATRIX_MATRIX: ${{ inputs.matrix }}
  HOOKMATRIX_REGISTRY: ${{ vars.HOOKMATRIX_REGISTRY }}

jobs:
  plan:
    name: plan
    runs-on: ubuntu-latest
    timeout-minutes: 10
    permissions:
      contents: read
    outputs:
      jobs: ${{ steps.list.outputs.jobs }}
      trusted: ${{ steps.origin.outputs.trusted }}
      scope: ${{ steps.origin.outputs.scope }}
      tool-repository: ${{ steps.source.outputs.repository }}
      # A branch can move while jobs queue, so the later jobs take the commit.
      tool-commit: ${{ steps.tool.outputs.commit || github.sha }}
      # Artifacts outlive an attempt. A job that is run again replaces its own, and a new plan sees none of the old.
      artifacts: ${{ inputs.artifact-prefix }}-cell-${{ github.run_attempt }}
    steps:
      - name: Decide whether hardware runs
        id: origin
        env:
          HARDWARE: ${{ vars.HOOKMATRIX_HARDWARE }}
          # A comment's event does not say where its pull request comes from.
          # Of what PyTorch's relay sends, only a push to its main branch has been reviewed.
          FORK: >-
            ${{ (github.event.pull_request && github.event.pull_request.head.repo.full_name != github.repository
            || github.event.workflow_run && github.event.workflow_run.head_repository.full_name != github.repository
            || github.event.issue.pull_request
            || github.event.client_payload.head_sha || github.event.client_payload.payload.pull_request
            || github.event.client_payload.payload.after && github.event.client_payload.payload.ref != 'refs/heads/main')
            && 'true' || 'false' }}
        run: |
          trusted=true devices=cpu,${HARDWARE//[[:space:]]/,}
          if [[ $FORK != false ]]; then
            trusted=false devices=cpu scope="CPU cells only: hardware never runs for a pull request from a fork."
          elif [[ -z $HARDWARE ]]; then
            scope="CPU cells only: the repository variable HOOKMATRIX_HARDWARE is not set."
          else
            scope="Devices switched on by the repository variable HOOKMATRIX_HARDWARE: $devices."
          fi
          echo "::notice title=hookmatrix::$scope"
          printf '%s\n' "trusted=$trusted" "devices=$devices" "scope=$scope" >>"$GITHUB_OUTPUT"
      - name: Read where hookmatrix comes from
        id: source
        env:
          TOOL: ${{ inputs.tool || format('{0}@{1}', github.repository, github.sha) }}
        run: |
          if [[ ! $TOOL =~ ^([[:alnum:]_.-]+/[[:alnum:]_.-]+)@([^[:space:]]+)$ ]]; then
            echo "::error title=hookmatrix::The input tool is not OWNER/REPO@REF; repeat the repository and ref of uses."
            exit 2
          fi
          printf '%s\n' "repository=${BASH_REMATCH[1]}" "ref=${BASH_REMATCH[2]}" >>"$GITHUB_OUTPUT"
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - name: Drop what a commit left
        run: rm -rf .hookmatrix
      - name: Get hookmatrix
        id: tool
        if: inputs.tool != ''
        uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          repository: ${{ steps.source.outputs.repository }}
          ref: ${{ steps.source.outputs.ref }}
          path: .hookmatrix/tool
          persist-credentials: false
      - name: Get the wheels
        # The plan holds their hashes.
        if: inputs.wheel-artifact != ''
        uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: ${{ inputs.wheel-artifact }}
          path: .hookmatrix/wheels
      - name: List the jobs
        id: list
        env:
          CELLS: ${{ inputs.cells }}
          DEVICES: ${{ steps.origin.outputs.devices }}
          HOOKMATRIX_SUITE: ${{ inputs.suite }}
          HOOKMATRIX_QUICK: ${{ inputs.quick }}
          HOOKMATRIX_LIBRARIES: ${{ inputs.libraries || inputs.newest-libraries }}
          HOOKMATRIX_WATCH: ${{ inputs.watch }}
          WHEELS: ${{ inputs.wheel-artifact && '.hookmatrix/wheels' || '' }}
          INSTALL: ${{ inputs.install }}
          NEWEST: ${{ inputs.newest }}
          NEWEST_LIBRARIES: ${{ inputs.newest-libraries }}
          PYTEST_ARGS: ${{ inputs.pytest-args }}
        run: |
          if [[ ! -f $TOOL_DIR/scripts/hookmatrix ]]; then
            echo "::error title=hookmatrix::The checkout is not hookmatrix; name it in the input tool, as OWNER/REPO@REF."
            exit 2
          fi
          jobs=$(python3 "$TOOL_DIR/.github/scripts/plan.py")
          echo "jobs=$jobs" | tee -a "$GITHUB_OUTPUT"
          mkdir -p .hookmatrix/plan
          echo "$jobs" >.hookmatrix/plan/plan.json
      - name: Upload the plan
        # It reaches the job merge with the results. A variable could not carry it: Linux allows each only 128 KiB.
        uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: ${{ inputs.artifact-prefix }}-cell-${{ github.run_attempt }}-plan
          path: .hookmatrix/plan
          overwrite: true
          if-no-files-found: error

  cells:
    name: ${{ matrix.name }}
    needs: plan
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.jobs) }}
    # A fork can edit the matrix file, and give a CPU cell the labels of a self-hosted runner.
    runs-on: ${{ needs.plan.outputs.trusted == 'true' && matrix.runner || 'ubuntu-latest' }}
    container:
      # Empty, and so no container, unless the engine is host. Our images' tags are hashes of their recipes.
      image: ${{ matrix.container }} # zizmor: ignore[unpinned-images]
      # Actions cannot write to the workspace as another user: https://github.com/actions/checkout/issues/956
      options: --user root
    continue-on-error: ${{ matrix.may_fail }}
    timeout-minutes: ${{ inputs.timeout-minutes }}
    permissions:
      contents: read
      packages: read
    env:
      HOOKMATRIX_ENGINE: ${{ matrix.engine }}
      HOOKMATRIX_OUT: .hookmatrix/out
      CELL: ${{ matrix.id }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - name: Drop what an earlier job or a commit left
        id: fresh
        run: rm -rf .hookmatrix
      - name: Get hookmatrix
        if: inputs.tool != ''
        uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          repository: ${{ needs.plan.outputs.tool-repository }}
          ref: ${{ needs.plan.outputs.tool-commit }}
          path: .hookmatrix/tool
          persist-credentials: false
      - name: Get the wheels
        if: inputs.wheel-artifact != ''
        uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: ${{ inputs.wheel-artifact }}
          path: .hookmatrix/wheels
      - name: Log in to the registry
        env:
          REGISTRY_USER: ${{ vars.HOOKMATRIX_REGISTRY_USER || github.actor }}
          REGISTRY_PASSWORD: ${{ secrets.registry-password }}
          GHCR_TOKEN: ${{ github.token }}
        run: '"$TOOL_DIR/.github/scripts/registry-login"'
      - name: Restore the compile caches
        id: caches
        # A self-hosted runner keeps its own.
        if: runner.environment == 'github-hosted'
        uses: actions/cache/restore@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
        with:
          path: .hookmatrix/caches
          # No entry has this key, so the newest is taken. hookmatrix picks the archive in it that suits the runner.
          key: ${{ inputs.artifact-prefix }}-caches/${{ matrix.name }}/newest
          restore-keys: ${{ inputs.artifact-prefix }}-caches/${{ matrix.name }}/
      - name: Run the cell
        env:
          HOOKMATRIX_SAVED_CACHES: ${{ runner.environment == 'github-hosted' && '.hookmatrix/caches' || '' }}
          HOOKMATRIX_SHARD: ${{ matrix.shard }}
          HOOKMATRIX_SUITE: ${{ inputs.suite }}
          HOOKMATRIX_QUICK: ${{ inputs.quick }}
          HOOKMATRIX_LIBRARIES: ${{ inputs.libraries || inputs.newest-libraries }}
          HOOKMATRIX_WATCH: ${{ inputs.watch }}
          WHEELS: ${{ inputs.wheel-artifact && '.hookmatrix/wheels' || '' }}
          INSTALL: ${{ inputs.install }}
          NEWEST: ${{ inputs.newest }}
          NEWEST_LIBRARIES: ${{ inputs.newest-libraries }}
          PACKAGES: ${{ matrix.packages }}
          LIBRARIES: ${{ matrix.libraries }}
          PYTEST_ARGS: ${{ inputs.pytest-args }}
        # A cancellation signals only the step's own process.
        run: exec python3 "$TOOL_DIR/.github/scripts/run_cell.py"
      - name: Save the compile caches if they changed
        # An entry cannot be replaced, and each new one takes from the repository's quota.
        # The caches hold code that later runs execute, so code that nobody has reviewed must not fill them.
        if: >-
          steps.caches.outcome == 'success' && needs.plan.outputs.trusted == 'true'
          && !endsWith(steps.caches.outputs.cache-matched-key, hashFiles('.hookmatrix/caches/*/*.tar.gz'))
        uses: actions/cache/save@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
        with:
          path: .hookmatrix/caches
          key: ${{ inputs.artifact-prefix }}-caches/${{ matrix.name }}/${{ hashFiles('.hookmatrix/caches/*/*.tar.gz') }}
      - name: Name the results after the job
        id: results
        if: always() && steps.fresh.outcome == 'success'
        env:
          JOB: ${{ matrix.name }}
        run: |
          mkdir -p .hookmatrix/upload "$HOOKMATRIX_OUT/$CELL"
          # With this file there is always an artifact, which replaces the results of an earlier attempt.
          echo "$JOB, attempt $GITHUB_RUN_ATTEMPT, on ${RUNNER_NAME:-a runner}" >"$HOOKMATRIX_OUT/$CELL/job.txt"
          mv "$HOOKMATRIX_OUT/$CELL" ".hookmatrix/upload/$JOB"
      - name: Upload the results
        if: always() && steps.results.outcome == 'success'
        uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: ${{ needs.plan.outputs.artifacts }}-${{ matrix.name }}
          path: .hookmatrix/upload
          overwrite: true
          if-no-files-found: error
      - name: Clean up
        if: always()
        run: |
          trap 'rm -rf .hookmatrix/{out,upload,wheels} "$RUNNER_TEMP/hookmatrix-login"' EXIT
          "$TOOL_DIR/scripts/hookmatrix" clean --keep-images

  merge:
    name: merge
    needs: [plan, cells]
    # GitHub counts a required check that was skipped as passed.
    if: always()
    runs-on: ubuntu-latest
    timeout-minutes: 15
    permissions:
      contents: read
    steps:
      - name: Require the plan
        if: needs.plan.result != 'success' || needs.plan.outputs.jobs == ''
        run: |
          echo "::error title=hookmatrix::There is no plan, so no cell ran; read the log of the job plan."
          exit 3
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - name: Drop what an earlier job or a commit left
        id: fresh
        run: rm -rf .hookmatrix
      - name: Get hookmatrix
        if: inputs.tool != ''
        uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          repository: ${{ needs.plan.outputs.tool-repository }}
          ref: ${{ needs.plan.outputs.tool-commit }}
          path: .hookmatrix/tool
          persist-credentials: false
      - name: Download the plan and the results
        uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          pattern: ${{ needs.plan.outputs.artifacts }}-*
          merge-multiple: true
          path: .hookmatrix/report
      - name: Merge
        id: merge
        if: always() && steps.fresh.outcome == 'success'
        env:
          SCOPE: ${{ needs.plan.outputs.scope }}
          _HOOKMATRIX_ARTIFACT: ${{ inputs.artifact-prefix }}-report
          _HOOKMATRIX_TOOL: ${{ needs.plan.outputs.tool-repository }}@${{ needs.plan.outputs.tool-commit }}
        run: |
          report=.hookmatrix/report status=0
          mkdir -p "$report"
          "$TOOL_DIR/scripts/hookmatrix" merge "$report" --plan "$report/plan.json" --out "$report" || status=$?
          if [[ -f $report/summary.md ]]; then cat "$report/summary.md" >>"$GITHUB_STEP_SUMMARY"; fi
          printf '\n%s\n' "$SCOPE" >>"$GITHUB_STEP_SUMMARY"
          exit "$status"
      - name: Upload the report
        if: always() && steps.merge.outcome != 'skipped'
        uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: ${{ inputs.artifact-prefix }}-report
          path: .hookmatrix/report
          overwrite: true
          if-no-files-found: error
      - name: Require every job
        # A job can fail after its results are written, or be lost while those of an earlier attempt remain.
        if: always() && needs.plan.result == 'success' && needs.cells.result != 'success'
        env:
          RESULT: ${{ needs.cells.result }}
        run: |
          message="Not every cell's job succeeded ($RESULT), so this check fails whatever the results say; see the jobs."
          printf '\n**%s**\n' "$message" >>"$GITHUB_STEP_SUMMARY"
          echo "::error title=hookmatrix::$message"
          exit 3
