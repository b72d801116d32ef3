name: download-artifact
description: Stands in for actions/download-artifact. A name must exist, and a pattern may match nothing.
inputs:
  name: {description: One artifact, default: ""}
  pattern: {description: A glob of artifacts, default: ""}
  merge-multiple: {description: Put all matches in one folder, default: "false"}
  path: {description: Where to put them, required: true}
runs:
  using: composite
  steps:
    - shell: bash
      env:
        NAME: ${{ inputs.name }}
        PATTERN: ${{ inputs.pattern }}
        MERGE: ${{ inputs.merge-multiple }}
        TARGET: ${{ inputs.path }}
      run: |
        shopt -s nullglob
        for artifact in "$STAND_IN"/artifacts/${PATTERN:-$NAME}; do
          target=$TARGET
          if [[ -n $PATTERN && $MERGE != true ]]; then target+=/${artifact##*/}; fi
          mkdir -p "$target"
          cp -r "$artifact"/. "$target"
        done
