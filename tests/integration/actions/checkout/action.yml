name: checkout
description: >-
  Stands in for actions/checkout. A repository is the folder STAND_IN/repositories/OWNER/REPO. Its entries are linked,
  not copied, so that all jobs share one nox bootstrap.
inputs:
  repository: {description: OWNER/REPO, default: ""}
  ref: {description: A ref that the folder has, default: ""}
  path: {description: Where to put it, default: .}
  persist-credentials: {description: Ignored, default: "true"}
outputs:
  commit: {description: The commit, value: "${{ steps.link.outputs.commit }}"}
runs:
  using: composite
  steps:
    - id: link
      shell: bash
      env:
        REPOSITORY: ${{ inputs.repository || github.repository }}
        REF: ${{ inputs.ref || 'HEAD' }}
        TARGET: ${{ inputs.path }}
      run: |
        shopt -s dotglob
        source=$STAND_IN/repositories/$REPOSITORY
        commit=$(git -C "$source" rev-parse --verify "$REF^{commit}")
        mkdir -p "$TARGET"
        ln -s "$source"/* "$TARGET"
        echo "commit=$commit" >>"$GITHUB_OUTPUT"
