# torch's lazy device: a real second device that needs no hardware. It traces operations and runs them as TorchScript.
#   hookmatrix run --matrix examples/lazy/matrix.yaml
schema: 1
expectations: [expectations.toml]

defaults:
  python: 3.11
  test_packages: [pytest==9.2.0]

devices:
  lazy:
    setup: ["torch._lazy.ts_backend:init"]
    base_image: python:{python}-slim-bookworm
    modes: [eager]  # no compiled or saved mode works on it
    runner: [ubuntu-latest]

frameworks:
  torch:
    version: 2.13.0
    packages:
      - torch=={version}+cpu; sys_platform == "linux"
      - torch=={version}; sys_platform != "linux"
    indexes: {torch: "https://download.pytorch.org/whl/cpu"}
    system_packages: [g++]
    needs: [g++, Python.h]
