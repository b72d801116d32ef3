# The cells that .github/workflows/relay.yml runs on a commit of PyTorch. NEVER RUN with such a commit.
# Add your device here: see docs/vendors.md.
schema: 1

devices:
  cpu:
    base_image: python:{python}-slim-bookworm
    runner: [ubuntu-latest]

frameworks:
  torch:
    version: 2.16.0  # the commit's build takes its place
    python: 3.12
    packages: ["torch=={version}+cpu"]
    test_packages: [pytest==9.2.0]
    indexes: {torch: "https://download.pytorch.org/whl/cpu"}
    system_packages: [g++, git, make]  # to fetch and build the commit
    needs: [g++, git, make, Python.h]
    env: {TORCHINDUCTOR_CACHE_DIR: "{cache}/inductor"}
