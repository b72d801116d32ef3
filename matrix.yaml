# Every framework runs on every device. The more specific block wins: defaults, device, framework, cell.
# Lists are replaced whole and mappings key by key. All keys: docs/matrix.md.
schema: 1

defaults:
  python: 3.11
  test_packages: [pytest==9.2.0]
  limits: {shm: 1g, case_timeout: 300, cell_timeout: 3600}

devices:
  cpu:
    base_image: python:{python}-slim-bookworm
    runner: [ubuntu-latest]
  cuda:
    base_image: python:{python}-slim-bookworm  # torch's and Paddle's wheels bring CUDA with them
    platforms: [linux/amd64]
    # From a wheel's PTX, if it has any, the driver compiles kernels for a newer card. The size is the most that it allows.
    env: {NVIDIA_TF32_OVERRIDE: 0, CUDA_CACHE_PATH: "{cache}/cuda", CUDA_CACHE_MAXSIZE: 4294967296}
    runner: [self-hosted, linux, cuda]
  npu:
    chip: 910b
    base_image: quay.io/ascend/cann:9.1.0-{chip}-ubuntu22.04-py{python}
    platforms: [linux/arm64, linux/amd64]
    source: [/usr/local/Ascend/ascend-toolkit/set_env.sh]
    env: {ASCEND_CACHE_PATH: "{cache}"}  # CANN wants a folder that exists
    runner: [self-hosted, linux, "ascend-{chip}"]

frameworks:
  torch:
    version: 2.16.0
    packages:
      - torch=={version}+cpu; sys_platform == "linux"
      - torch=={version}; sys_platform != "linux"
    indexes: {torch: "https://download.pytorch.org/whl/cpu"}
    system_packages: [g++]
    needs: [g++, Python.h]  # inductor compiles C++
    env: {TORCHINDUCTOR_CACHE_DIR: "{cache}/inductor"}
  paddle:
    version: 3.3.1
    packages: ["paddlepaddle=={version}", setuptools]
    system_packages: [libgomp1]
    needs: [libgomp.so.1]
  mindspore:
    version: 2.10.0
    packages: ["mindspore=={version}", numpy==1.26.4]  # with NumPy 2 its first operation raises SystemError
    system_packages: [libgomp1]
  jittor:
    version: 1.3.11.0
    packages: ["jittor=={version}", numpy==1.26.4, setuptools]
    system_packages: [g++]
    needs: [g++, Python.h]
    env:
      JITTOR_HOME: "{environment_cache}"  # suites can share it: Jittor checks each kernel's source and command
      # Each switch stops a download at import.
      nvcc_path: ""
      use_mkl: 0
      use_mpi: 0
      use_nccl: 0
      use_cutt: 0
      use_cutlass: 0

cells:
  torch_cpu:
    version: 2.13.0  # the only CPU build that the project's gate can install; the nightly run takes the newest
    platforms: [linux/amd64, linux/arm64, macos/arm64]
  torch_cuda:
    # CUDA 13 needs a Turing card or newer, and the driver 580. For older ones, take 2.14.1 and cu126.
    packages: ["torch=={version}+cu132"]
    indexes: {torch: "https://download.pytorch.org/whl/cu132"}
  torch_npu:
    version: 2.14.0  # the newest torch-npu, which requires the torch of its own number
    base_image: quay.io/ascend/cann:9.2.0-{chip}-ubuntu22.04-py{python}
    # CANN needs the packages from attrs on, and torchair, the back end `npu`, needs protobuf.
    packages: ["torch=={version}+cpu", "torch-npu=={version}", protobuf, attrs, decorator, psutil, pyyaml, scipy]
    # Left out: inductor needs a triton-ascend that the default index lacks. Add npugraph_ex if you use it.
    modes: [eager, aot_eager, fullgraph, compiled_autograd, npu, npugraphs, export, strict_export, script, trace]
  paddle_cpu:
    platforms: [linux/amd64, macos/arm64]
  paddle_cuda:
    packages: ["paddlepaddle-gpu=={version}", setuptools]
    indexes: {paddlepaddle-gpu: "https://www.paddlepaddle.org.cn/packages/stable/cu126/"}
  paddle_npu:
    version: 3.2.0  # the pair that PaddleOCR's own Ascend image installs on this base
    python: "3.10"  # the only one that paddle-custom-npu is published for
    # Paddle has an image for this chip only. On another, the cell is not run.
    base_image: ccr-2vdh3abv-pub.cnc.bj.baidubce.com/device/paddle-npu:cann800-ubuntu20-npu-910b-base-{arch}-gcc84
    source: [/usr/local/Ascend/ascend-toolkit/set_env.sh, /usr/local/Ascend/nnal/atb/set_env.sh]
    env: {LD_PRELOAD: libgomp.so.1}  # on aarch64, loading it later can fail for lack of static TLS
    packages: ["paddlepaddle=={version}", "paddle-custom-npu=={version}", numpy==1.26.4, setuptools]
    indexes: {paddle-custom-npu: "https://www.paddlepaddle.org.cn/packages/stable/npu/"}
  mindspore_cuda:
    base_image: nvidia/cuda:11.6.2-cudnn8-devel-ubuntu20.04  # MindSpore links CUDA 11
  jittor_cuda:
    base_image: nvidia/cuda:12.2.2-cudnn8-devel-ubuntu22.04  # Jittor compiles against cuDNN 8's headers
    env: {nvcc_path: /usr/local/cuda/bin/nvcc}
  jittor_npu:
    experimental: true
