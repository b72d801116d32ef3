# Hooks in a model that AOTInductor has compiled. Each case builds a C++ library, so no default cell runs this mode.
#   hookmatrix run --matrix examples/aot_inductor/matrix.yaml
schema: 1

defaults:
  python: 3.11
  test_packages: [pytest==9.2.0]

devices:
  cpu:
    base_image: python:{python}-slim-bookworm

frameworks:
  torch:
    version: 2.13.0
    packages:
      - torch=={version}+cpu; sys_platform == "linux"
      - torch=={version}; sys_platform != "linux"
    indexes: {torch: "https://download.pytorch.org/whl/cpu"}
    system_packages: [g++]
    needs: [g++, Python.h]
    env: {TORCHINDUCTOR_CACHE_DIR: "{cache}/inductor"}
    modes: [aot_inductor]
