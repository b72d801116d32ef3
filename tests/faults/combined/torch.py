"""Edits to torch that need a hook and something else."""

from combined import IN_A_THREAD, called_from, meeting

MODULE = "torch.nn.modules.module:Module"
CALL = f"{MODULE}._call_impl"
DDP = "torch.nn.parallel:DistributedDataParallel"
IN_BACKWARD = "torch._C._current_graph_task_id() != -1"
IN_A_TRANSFORM = "torch._C._are_functorch_transforms_active()"
IN_A_GROUP = "torch.distributed.is_initialized()"


def unless(old):
    """A maker of faults that switch off this condition of `_call_impl` in some circumstance."""

    def fault(topic, name, circumstance, **options):
        return meeting(topic, name, CALL, f"if {old}:", f"if ({old}) and not ({circumstance}):", **options)

    return fault


pre_hooks_skipped = unless("_global_forward_pre_hooks or self._forward_pre_hooks")
forward_hooks_skipped = unless("_global_forward_hooks or self._forward_hooks")
backward_pre_hooks_skipped = unless("self._backward_pre_hooks or _global_backward_pre_hooks")
backward_hooks_skipped = unless("self._backward_hooks or _global_backward_hooks")


def tensor_hook_lost(topic, name, circumstance):
    old = "self._backward_hooks[handle.id] = hook"
    return meeting(topic, name, "torch:Tensor.register_hook", old, f"{old} if not ({circumstance}) else lambda g: g")


def before(topic, name, target, anchor, statement, **options):
    """A fault that runs one more statement before a simple statement of the function."""
    return meeting(topic, name, target, anchor, f"{statement}; {anchor}", **options)


FAULTS = [
    # Other hooks
    pre_hooks_skipped("combinations", "pre_hook_lost_beside_a_backward_pre_hook", "backward_pre_hooks"),
    forward_hooks_skipped("combinations", "forward_hook_lost_beside_a_global_backward_hook", "_global_backward_hooks"),
    backward_hooks_skipped("combinations", "backward_hook_lost_beside_keywords", "self._forward_hooks_with_kwargs"),
    backward_pre_hooks_skipped(
        "combinations", "backward_pre_hook_lost_beside_always_call", "self._forward_hooks_always_called"
    ),
    backward_pre_hooks_skipped(
        "combinations", "backward_pre_hook_lost_above_a_hooked_child", "any(c._backward_hooks for c in self.children())"
    ),
    before(
        "combinations",
        "post_accumulate_hook_drops_tensor_hooks",
        "torch:Tensor.register_post_accumulate_grad_hook",
        "self._post_accumulate_grad_hooks[handle.id] = hook",
        "self._backward_hooks and self._backward_hooks.clear()",
    ),
    # Built-in layers
    meeting(
        "layers",
        "fast_path_ignores_pre_hooks",
        "torch.nn:TransformerEncoderLayer.forward",
        " + len(getattr(m, '_forward_pre_hooks', {}))",
        "",
    ),
    meeting(
        "layers", "fast_path_ignores_children", "torch.nn:TransformerEncoderLayer.forward", "self.modules()", "[self]"
    ),
    meeting(
        "layers",
        "encoder_goes_round_its_linear_layer",
        "torch.nn:TransformerEncoderLayer._ff_block",
        "self.linear1(x)",
        "self.linear1.forward(x)",
    ),
    meeting("layers", "stack_goes_round_its_layers", "torch.nn:TransformerEncoder.forward", "= mod(", "= mod.forward("),
    forward_hooks_skipped("layers", "forward_hook_lost_on_recurrent_layers", "isinstance(self, torch.nn.RNNBase)"),
    backward_hooks_skipped("layers", "backward_hook_lost_on_layers_with_buffers", "self._buffers"),
    pre_hooks_skipped("layers", "pre_hook_lost_on_convolutions", "isinstance(self, torch.nn.modules.conv._ConvNd)"),
    backward_pre_hooks_skipped(
        "tensor_kinds", "backward_pre_hook_lost_on_embeddings", "isinstance(self, torch.nn.Embedding)"
    ),
    # Hooks that torch installs
    meeting(
        "installed_hooks",
        "removing_pruning_takes_every_pre_hook",
        "torch.nn.utils.prune:remove",
        "del module._forward_pre_hooks[k]",
        "module._forward_pre_hooks.clear()",
    ),
    meeting(
        "installed_hooks",
        "removing_weight_norm_takes_the_last_pre_hook",
        "torch.nn.utils:remove_weight_norm",
        "del module._forward_pre_hooks[k]",
        "module._forward_pre_hooks.popitem()",
    ),
    meeting(
        "installed_hooks",
        "removing_spectral_norm_takes_forward_hooks",
        "torch.nn.utils:remove_spectral_norm",
        "del module._state_dict_hooks[k]",
        "module._forward_hooks.clear()",
    ),
    before(
        "transformations",
        "parametrizing_drops_backward_hooks",
        "torch.nn.utils.parametrize:_inject_new_class",
        "module.__class__ = param_cls",
        "module._backward_hooks.clear()",
    ),
    before(
        "transformations",
        "lazy_module_drops_forward_hooks",
        "torch.nn.modules.lazy:LazyModuleMixin._infer_parameters",
        "module._load_hook.remove()",
        "module._forward_hooks.clear()",
    ),
    meeting(
        "installed_hooks",
        "fusion_drops_pre_hooks",
        "torch.ao.quantization.fuse_modules:fuse_known_modules",
        "fused.register_forward_pre_hook(pre_hook_fn)",
        "pass",
    ),
    # Copies and conversions
    before(
        "transformations",
        "conversion_drops_backward_pre_hooks",
        f"{MODULE}._apply",
        "return self",
        "self._backward_pre_hooks.clear()",
    ),
    meeting(
        "transformations",
        "copy_forgets_which_pre_hooks_take_keywords",
        f"{MODULE}.__getstate__",
        "return state",
        "return state | {'_forward_pre_hooks_with_kwargs': {}}",
    ),
    backward_pre_hooks_skipped(
        "transformations", "backward_pre_hook_lost_on_containers", "isinstance(self, torch.nn.Sequential)"
    ),
    # Aliasing and custom gradients
    tensor_hook_lost("aliasing", "tensor_hook_lost_after_a_change_in_place", "self._version and self.grad_fn"),
    pre_hooks_skipped("aliasing", "pre_hook_lost_for_a_view", "args and getattr(args[0], '_base', None) is not None"),
    tensor_hook_lost(
        "custom_gradients",
        "tensor_hook_lost_on_a_custom_function",
        "isinstance(self.grad_fn, torch.autograd.function.BackwardCFunction)",
    ),
    # Recomputation
    backward_pre_hooks_skipped("recomputed_parts", "backward_pre_hook_lost_in_recomputation", IN_BACKWARD),
    tensor_hook_lost("recomputed_parts", "tensor_hook_lost_in_recomputation", IN_BACKWARD),
    forward_hooks_skipped(
        "recomputed_parts", "global_hook_lost_in_recomputation", f"_global_forward_hooks and {IN_BACKWARD}"
    ),
    pre_hooks_skipped(
        "recomputed_parts",
        "pre_hook_lost_in_frozen_recomputation",
        f"{IN_BACKWARD} and any(not p.requires_grad for p in self.parameters())",
    ),
    forward_hooks_skipped(
        "recomputed_parts",
        "forward_hook_lost_in_selective_recomputation",
        f"{IN_BACKWARD} and torch._C._len_torch_dispatch_stack()",
    ),
    # Ways to differentiate
    forward_hooks_skipped("differentiation", "forward_hook_lost_in_a_transform", IN_A_TRANSFORM),
    tensor_hook_lost("differentiation", "tensor_hook_lost_in_a_transform", IN_A_TRANSFORM),
    pre_hooks_skipped("differentiation", "pre_hook_lost_in_inference_mode", "torch.is_inference_mode_enabled()"),
    backward_hooks_skipped("differentiation", "backward_hook_lost_in_a_thread", IN_A_THREAD),
    backward_hooks_skipped("differentiation", "backward_hook_lost_with_anomaly_mode", "torch.is_anomaly_enabled()"),
    forward_hooks_skipped("differentiation", "forward_hook_lost_in_a_functional_call", called_from("_functional_call")),
    pre_hooks_skipped(
        "differentiation", "pre_hook_lost_in_forward_mode", "torch.autograd.forward_ad._current_level >= 0"
    ),
    meeting(
        "differentiation",
        "backward_pre_hook_lost_with_create_graph",
        "torch.utils.hooks:BackwardHook.setup_output_hook",
        "if self.user_pre_hooks:",
        "if self.user_pre_hooks and not torch.is_grad_enabled():",
    ),
    # Kinds of tensor
    backward_hooks_skipped("differentiation", "backward_hook_lost_under_autocast", "torch.is_autocast_enabled('cpu')"),
    tensor_hook_lost(
        "differentiation", "tensor_hook_lost_on_a_subclass", "type(self) not in (Tensor, torch.nn.Parameter)"
    ),
    meeting(
        "tensor_kinds",
        "tensor_hook_skips_sparse_gradients",
        "torch:Tensor.register_hook",
        "[handle.id] = hook",
        "[handle.id] = lambda g: None if g is not None and g.is_sparse else hook(g)",
    ),
    meeting(
        "tensor_kinds",
        "backward_hook_flattens_a_named_tuple",
        "torch.utils.hooks:BackwardHook._apply_on_tensors",
        "type(args)(*arg_list)",
        "tuple(arg_list)",
    ),
    # Compilers
    pre_hooks_skipped("compilers", "pre_hook_lost_on_a_compiled_module", "self._compiled_call_impl is not None"),
    forward_hooks_skipped(
        "combinations",
        "compiled_forward_hook_lost_beside_a_pre_hook",
        "self._forward_pre_hooks and torch.compiler.is_compiling()",
        modes=("aot_eager",),
    ),
    # Optimisers and state
    before(
        "wrapped_events",
        "loading_an_optimiser_drops_its_step_hooks",
        "torch.optim:Optimizer.__setstate__",
        "self._patch_step_function()",
        "self._optimizer_step_post_hooks.clear()",
    ),
    before(
        "wrapped_events",
        "a_new_group_drops_step_hooks",
        "torch.optim:Optimizer.add_param_group",
        "self.param_groups.append(param_group)",
        "self._optimizer_step_pre_hooks.clear()",
    ),
    meeting(
        "wrapped_events",
        "load_hook_lost_with_assign",
        f"{MODULE}._load_from_state_dict",
        "self._load_state_dict_pre_hooks.values()",
        "() if local_metadata.get('assign_to_params_buffers') else self._load_state_dict_pre_hooks.values()",
    ),
    # Several processes
    meeting(
        "distributed",
        "replica_goes_round_its_model",
        f"{DDP}._run_ddp_forward",
        "with self._inside_ddp_forward():\n            return self.module(",
        "with self._inside_ddp_forward():\n    return self.module.forward(",
    ),
    meeting(
        "distributed",
        "communication_hook_gets_no_state",
        f"{DDP}.register_comm_hook",
        "self.reducer, state, hook",
        "self.reducer, None, hook",
    ),
    backward_hooks_skipped(
        "distributed", "backward_hook_lost_on_the_second_rank", f"{IN_A_GROUP} and torch.distributed.get_rank()"
    ),
    forward_hooks_skipped(
        "distributed", "forward_hook_lost_in_a_pipeline", f"{IN_A_GROUP} and {called_from('forward_one_chunk')}"
    ),
]
