"""The plugin's command-line options, and the stack that they describe."""

from __future__ import annotations

from typing import Any

import pytest

from hookmatrix_cell.frameworks import FRAMEWORKS, full_spec, loading, slow_modes_among
from hookmatrix_cell.protocol.spec import Spec
from hookmatrix_cell.protocol.stack import Stack, check_device_type, mistyped_device


def add_options(parser: pytest.Parser) -> None:
    group = parser.getgroup("hookmatrix")

    def add(name: str, metavar: str, text: str, **more: Any) -> None:
        group.addoption(f"--{name}", dest=f"hookmatrix_{name.replace('-', '_')}", metavar=metavar, help=text, **more)

    def add_repeatable(name: str, metavar: str, text: str) -> None:
        add(name, metavar, f"{text}; repeatable", action="append", default=[])

    add("framework", "NAME", f"the framework to test: {', '.join(FRAMEWORKS)}, or your own with --adapter")
    add("adapter", "MODULE:CLASS", "the framework's adapter")
    add("device", "NAME", "its device (default: cpu)", default="cpu")
    add("device-type", "NAME", "what the framework calls that device (default: its name)")
    add_repeatable("setup", "MODULE[:FUNCTION]", "import this module, or call this function, first")
    add_repeatable("extra-mode", "BACKEND=MODE", "add a torch.compile back end as a mode that is like MODE")
    add_repeatable("mode-options", "NAME=JSON", "give an extra mode these keywords for torch.compile")
    add_repeatable("slow-mode", "NAME", "run this slow mode beside the others")
    add_repeatable("mode", "NAME", "run only this mode")
    add_repeatable("expectations", "FILE", "lay this file over the suite's expectations")
    add_repeatable("custom-name", "NAME", "let expectations and marks name this other framework, device or mode")
    group.addoption(
        "--quick",
        dest="hookmatrix_quick",
        action="store_true",
        help="of the hook suite, run only the cases that catch the most in the least time",
    )
    add("shuffle", "SEED", "run the cases in a random order", type=int)
    add("rank-timeout", "SECONDS", "how long a case may take on two ranks (default: 120)", type=float, default=120)


def stack_of(config: pytest.Config) -> Stack | None:
    """None without --framework."""
    option = config.option
    if option.hookmatrix_framework is None:
        return None
    extra_modes = [text.partition("=") for text in option.hookmatrix_extra_mode]
    mode_options = [text.partition("=") for text in option.hookmatrix_mode_options]
    asked_for = [*option.hookmatrix_slow_mode, *option.hookmatrix_mode]
    return Stack(
        framework=option.hookmatrix_framework,
        device=option.hookmatrix_device,
        device_type=option.hookmatrix_device_type,
        setup=tuple(option.hookmatrix_setup),
        adapter=option.hookmatrix_adapter,
        extra_modes=tuple((name, like) for name, _, like in extra_modes),
        mode_options=tuple((name, text) for name, _, text in mode_options),
        slow_modes=slow_modes_among(option.hookmatrix_framework, asked_for),
    )


def required_stack(config: pytest.Config) -> Stack:
    stack = stack_of(config)
    if stack is None:
        raise pytest.UsageError(f"the hook cases need --framework; choose among {', '.join(FRAMEWORKS)}")
    return stack


def spec_of(config: pytest.Config) -> Spec:
    try:
        return loading.spec_of(required_stack(config))
    except loading.LoadError as error:
        raise pytest.UsageError(f"{error} ({error.__cause__!r})" if error.__cause__ else str(error)) from error


def custom_names(config: pytest.Config) -> set[str]:
    """The frameworks, devices and modes that exist beside the built-in ones."""
    names = set(config.option.hookmatrix_custom_name)
    stack = stack_of(config)
    if stack is not None:
        names.update([stack.framework, stack.device, stack.computes_on], dict(stack.extra_modes))
    return names


def check_options(config: pytest.Config) -> None:
    stack = stack_of(config)
    if stack is None:
        return
    if stack.framework not in FRAMEWORKS and not stack.adapter:
        choices = ", ".join(FRAMEWORKS)
        raise pytest.UsageError(
            f'--framework: "{stack.framework}" is unknown; choose among {choices}, or add --adapter'
        )
    meant = mistyped_device(stack.device)
    # The runner names the matrix's own devices, which the host has checked.
    if meant and not (stack.device_type or stack.setup or stack.device in config.option.hookmatrix_custom_name):
        raise pytest.UsageError(
            f'--device: "{stack.device}" is unknown; did you mean "{meant}"? If not, add --device-type'
        )
    try:
        check_device_type(stack.device, stack.device_type)
        full_spec(stack.framework).on(stack)
    except ValueError as error:
        raise pytest.UsageError(str(error)) from error


def check_modes(config: pytest.Config) -> None:
    modes = spec_of(config).mode_names
    framework = config.option.hookmatrix_framework
    for mode in (*config.option.hookmatrix_mode, *config.option.hookmatrix_slow_mode):
        if cause := full_spec(framework).why_absent(mode, required_stack(config)):
            raise pytest.UsageError(f"--mode: {cause}")
        if mode not in modes:
            raise pytest.UsageError(f'--mode: {framework} has no mode "{mode}"; choose among {", ".join(modes)}')
