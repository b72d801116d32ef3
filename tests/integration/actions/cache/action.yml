name: cache
description: Stands in for actions/cache. It never has an entry, and saves none.
inputs:
  path: {description: A folder, required: true}
  key: {description: The entry, required: true}
  restore-keys: {description: How the names of other entries may begin, default: ""}
runs:
  using: composite
  steps:
    - shell: bash
      run: echo "no cache entry"
