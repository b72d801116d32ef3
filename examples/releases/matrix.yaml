# The last four minor releases of torch, Paddle and MindSpore, on the CPU. The built-in expectations cover them all.
#
#   hookmatrix run --matrix examples/releases/matrix.yaml --out reports-releases
#   hookmatrix history reports-releases
schema: 1

defaults:
  python: 3.11
  test_packages: [pytest==9.2.0]

devices:
  cpu:
    base_image: python:{python}-slim-bookworm
    platforms: [linux/amd64]

frameworks:
  torch:
    version: [2.16.0, 2.15.0, 2.14.1, 2.13.0]
    # The default index has only the CUDA builds. They run on the CPU too, and take several gigabytes each.
    packages: ["torch=={version}"]
    system_packages: [g++]
    needs: [g++, Python.h]
    env: {TORCHINDUCTOR_CACHE_DIR: "{cache}/inductor"}
  paddle:
    version: [3.3.1, 3.2.2, 3.1.1, 3.0.0]
    packages: ["paddlepaddle=={version}", setuptools]
    system_packages: [libgomp1]
    needs: [libgomp.so.1]
  mindspore:
    version: [2.10.0, 2.9.0, 2.8.0, 2.7.1]
    packages: ["mindspore=={version}", numpy==1.26.4]
    system_packages: [libgomp1]
