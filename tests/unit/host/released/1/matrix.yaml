schema: 1
suite: tests
expectations: [expectations.toml]
x-limits: &limits {memory: 8g, cpus: 2, shm: 2g, case_timeout: 60, cell_timeout: 600}

defaults:
  python: 3.10
  test_packages: [pytest==9.2.0]
  limits: *limits

devices:
  cpu:
    base_image: python:{python}-slim
    runner: [ubuntu-latest]
  npu:
    chip: 910b
    base_image: images.example/cann:{chip}-{arch}
    platforms: [linux/arm64]
    source: [/opt/cann/set_env.sh]
    runner: [self-hosted, "ascend-{chip}"]
    runner_engine: podman

frameworks:
  torch:
    version: [2.13.0, 2.10]
    packages: ["torch=={version}+cpu"]
    indexes: {torch: "https://wheels.example/cpu"}
    system_packages: [g++]
    needs: [g++, Python.h]
    env: {TORCHINDUCTOR_CACHE_DIR: "{cache}/inductor"}
  paddle:
    image: images.example/paddle:3

cells:
  torch_npu:
    modes: [eager, export]
    experimental: true
    mounts: [/opt/driver, "/var/log/npu:rw"]
    nodes: [/dev/davinci_manager]
    user: root
    shards: 2

exclude:
  - {framework: paddle, device: npu}
  - {version: 2.10, device: npu}
