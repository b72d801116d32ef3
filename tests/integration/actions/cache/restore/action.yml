name: restore
description: Stands in for actions/cache/restore. An entry is the folder STAND_IN/caches/KEY.
inputs:
  path: {description: A folder, required: true}
  key: {description: Ignored, required: true}
  restore-keys: {description: How the entry's name begins, required: true}
outputs:
  cache-matched-key: {description: The entry, value: "${{ steps.copy.outputs.key }}"}
runs:
  using: composite
  steps:
    - id: copy
      shell: bash
      env:
        START: ${{ inputs.restore-keys }}
        TARGET: ${{ inputs.path }}
      run: |
        for entry in "$STAND_IN/caches/$START"*; do
          [[ -d $entry ]] || continue
          mkdir -p "$TARGET"
          cp -r "$entry"/. "$TARGET"
          echo "key=${entry#"$STAND_IN/caches/"}" >>"$GITHUB_OUTPUT"
        done
