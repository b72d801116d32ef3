# torch on an Intel GPU. NEVER RUN: written from the vendors' documents, and tested only with stand-in nodes.
#   https://docs.pytorch.org/docs/stable/notes/get_start_xpu.html
# The host needs the kernel's driver. The wheel brings oneAPI's runtime, and the base image the rest of the driver.
schema: 1

devices:
  xpu:
    card_nodes: /dev/dri/renderD*  # if another vendor's GPU has such a node too, choose with --cards
    visible_variable: ZE_AFFINITY_MASK
    base_image: intel/deep-learning-essentials:2026.0.0-devel-ubuntu24.04
    platforms: [linux/amd64]
    # A card of several tiles counts as one, as its node does.
    env: {ZE_FLAT_DEVICE_HIERARCHY: COMPOSITE}
    runner: [self-hosted, linux, xpu]

frameworks:
  torch:
    version: 2.13.0  # each release brings another oneAPI runtime, so move the base image with it
    python: 3.12  # Ubuntu 24.04's own
    packages: ["torch=={version}+xpu"]
    indexes: {torch: "https://download.pytorch.org/whl/xpu"}
    system_packages: [g++]
    needs: [g++, Python.h]  # inductor and Triton compile C and C++
    env: {TORCHINDUCTOR_CACHE_DIR: "{cache}/inductor", TRITON_CACHE_DIR: "{cache}/triton"}
