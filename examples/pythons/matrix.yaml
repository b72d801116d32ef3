# The CPU cells of the built-in matrix, each on the oldest and the newest Python that its framework has, from 3.10 on.
#
#   scripts/nox -s pythons
schema: 1

defaults:
  test_packages: [pytest==9.2.0]

devices:
  cpu:
    base_image: python:{python}-slim-bookworm
    runner: [ubuntu-latest]

frameworks:
  torch:
    version: 2.13.0
    python: ["3.10", "3.14"]
    packages:
      - torch=={version}+cpu; sys_platform == "linux"
      - torch=={version}; sys_platform != "linux"
    indexes: {torch: "https://download.pytorch.org/whl/cpu"}
    system_packages: [g++]
    needs: [g++, Python.h]
    env: {TORCHINDUCTOR_CACHE_DIR: "{cache}/inductor"}
  paddle:
    version: 3.3.1
    python: ["3.10", "3.13"]
    packages: ["paddlepaddle=={version}", setuptools]
    system_packages: [libgomp1]
    needs: [libgomp.so.1]
  mindspore:
    version: 2.10.0
    python: ["3.10", "3.12"]
    packages: ["mindspore=={version}", numpy==1.26.4]
    system_packages: [libgomp1]
  jittor:
    version: 1.3.11.0
    python: ["3.10", "3.12"]  # it needs NumPy 1, which has no wheels for a later Python
    packages: ["jittor=={version}", numpy==1.26.4, setuptools]
    system_packages: [g++]
    needs: [g++, Python.h]
    env:
      JITTOR_HOME: "{environment_cache}"
      nvcc_path: ""
      use_mkl: 0
      use_mpi: 0
      use_nccl: 0
      use_cutt: 0
      use_cutlass: 0
