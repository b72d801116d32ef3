name: save
description: Stands in for actions/cache/save. An entry is the folder STAND_IN/caches/KEY.
inputs:
  path: {description: A folder, required: true}
  key: {description: The entry, required: true}
runs:
  using: composite
  steps:
    - shell: bash
      env:
        KEY: ${{ inputs.key }}
        SOURCE: ${{ inputs.path }}
      run: |
        mkdir -p "$STAND_IN/caches/$KEY"
        cp -r "$SOURCE"/. "$STAND_IN/caches/$KEY"
        echo "saved the entry $KEY"
