# torch-xla on the CPU: a real second device that needs no hardware. The download is several GB.
#   hookmatrix run --matrix examples/xla/matrix.yaml
schema: 1
expectations: [expectations.toml]

defaults:
  python: 3.11
  test_packages: [pytest==9.2.0]

devices:
  xla:
    setup: [torch_xla]
    env: {PJRT_DEVICE: CPU}
    base_image: python:{python}-slim-bookworm
    platforms: [linux/amd64]
    modes: [eager]

frameworks:
  torch:
    version: 2.9.0
    packages: ["torch=={version}", "torch-xla=={version}"]
