# torch-xla on the CPU: a real second device that needs no hardware. The download is several GB.
# The expectations come from one whole run. The cell has not run whole with them.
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
    deselect:  # these fail, and not by a hook's fault
      - installed_hook_follows_loaded_weights[parametrized_spectral_norm]  # a parametrized weight cannot be loaded
      - hook_applies_on_a_built_in_layer[gru-node]  # it assumes that the node's first gradient is the output's
      - backward_pre_hook_keeps_two_gradients_apart  # this program and the next fail without any hook
      - saved_tensor_hooks_and_recomputation_under_compiled_autograd

frameworks:
  torch:
    version: 2.9.0
    packages: ["torch=={version}", "torch-xla=={version}"]
