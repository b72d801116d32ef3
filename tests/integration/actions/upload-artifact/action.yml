name: upload-artifact
description: >-
  Stands in for actions/upload-artifact. An artifact is the folder STAND_IN/artifacts/NAME. One whose name ends in
  WITHHOLD is dropped without a word, and after one whose name ends in FAIL_AFTER the step fails.
inputs:
  name: {description: The artifact, required: true}
  path: {description: A folder, required: true}
  overwrite: {description: Replace an artifact of that name, default: "false"}
  if-no-files-found: {description: Always an error here, default: error}
runs:
  using: composite
  steps:
    - shell: bash
      env:
        NAME: ${{ inputs.name }}
        SOURCE: ${{ inputs.path }}
        OVERWRITE: ${{ inputs.overwrite }}
      run: |
        [[ -z $WITHHOLD || $NAME != *"$WITHHOLD" ]] || exit 0
        target=$STAND_IN/artifacts/$NAME
        if [[ $OVERWRITE == true ]]; then rm -rf "$target"; fi
        mkdir "$target"
        cp -r "$SOURCE"/* "$target"
        [[ -z $FAIL_AFTER || $NAME != *"$FAIL_AFTER" ]]
