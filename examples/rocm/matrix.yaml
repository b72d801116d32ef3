# torch on an AMD GPU. NEVER RUN: written from AMD's documents, and tested only with stand-in nodes.
#   https://rocm.docs.amd.com/projects/install-on-linux/en/latest/how-to/docker.html
#   https://rocm.docs.amd.com/en/docs-6.1.2/conceptual/gpu-isolation.html
# The host needs only the amdgpu driver: the wheel brings ROCm with it.
schema: 1

devices:
  rocm:
    device_type: cuda  # what torch's ROCm build calls the device
    card_nodes: /dev/dri/renderD*  # if another vendor's GPU has such a node too, choose with --cards
    nodes: [/dev/kfd]
    visible_variable: ROCR_VISIBLE_DEVICES
    base_image: python:{python}-slim-bookworm
    platforms: [linux/amd64]
    runner: [self-hosted, linux, rocm]

frameworks:
  torch:
    version: 2.13.0  # each release has builds for other versions of ROCm, so move the two together
    python: 3.11
    packages: ["torch=={version}+rocm7.2"]
    indexes: {torch: "https://download.pytorch.org/whl/rocm7.2"}
    system_packages: [g++, libatomic1]
    needs: [g++, Python.h]  # inductor and Triton compile C and C++
    env: {TORCHINDUCTOR_CACHE_DIR: "{cache}/inductor", TRITON_CACHE_DIR: "{cache}/triton"}
