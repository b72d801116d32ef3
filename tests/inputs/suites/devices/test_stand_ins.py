"""Each adapter's device code, in the real framework. Only the calls that would reach a card are stand-ins."""

import os
import sys
from unittest import mock

import pytest

from hookmatrix_cell import DeviceError
from hookmatrix_cell.frameworks import loading
from hookmatrix_cell.protocol.stack import Stack

FRAMEWORK = os.environ["FRAMEWORK"]


def torch_card(device, patch):
    import torch

    card = mock.Mock()
    if device == "npu":
        patch.setitem(sys.modules, "torch_npu", mock.Mock())
        patch.setattr(torch, "npu", card, raising=False)
    else:
        patch.setattr(getattr(torch, device), "is_available", lambda: True)
    adapter = load(device)
    if device == "cuda":
        assert not torch.backends.cudnn.allow_tf32
    if device == "npu":
        assert (card.conv.allow_hf32, os.environ["TORCH_NPU_FALLBACK_CPU_DISABLE"]) == (False, "1")
    adapter.move(card, device)
    card.to.assert_called_once_with(device)


def paddle_card(device, patch):
    import paddle

    flag = "FLAGS_enable_api_kernel_fallback"
    paddle.set_flags({flag: True})
    layer = paddle.nn.Linear(2, 2)
    place = {"cuda": "gpu:0"}.get(device, f"{device}:0")
    patch.setattr(paddle, "is_compiled_with_cuda", lambda: True)
    patch.setattr(paddle.device.cuda, "device_count", lambda: 1)
    patch.setattr(paddle.device, "get_all_custom_device_type", lambda: [device])
    patch.setattr(paddle, "set_device", mock.Mock())
    patch.setattr(paddle.device, "_convert_to_place", mock.Mock(return_value=paddle.CPUPlace()))

    load(device).move(layer, device)

    paddle.set_device.assert_called_once_with(place)
    paddle.device._convert_to_place.assert_any_call(place)
    assert paddle.get_flags(flag) == {flag: False}


def mindspore_card(device, patch):
    import mindspore as ms

    target = {"cuda": "GPU", "npu": "Ascend"}[device]
    context = mock.create_autospec(getattr(ms.device_context, target.lower()))
    patch.setattr(ms.device_context, target.lower(), context)
    patch.setattr(ms, "set_device", mock.Mock())

    load(device)

    ms.set_device.assert_called_once_with(target, 0)
    assert [call.args for call in context.op_precision.mock_calls] == [(False,), (False,)]
    assert os.environ["MS_DISABLE_KERNEL_BACKOFF"] == "1"


def jittor_card(device, patch):
    import jittor as jt

    patch.setattr(jt, "flags", mock.Mock())
    patch.setattr(jt.compiler, "has_cuda", True)
    patch.setattr(jt.compiler, "has_acl", device == "npu")

    adapter = load(device)

    assert (jt.flags.use_cuda, jt.flags.use_acl == 1) == (1, device == "npu")
    assert adapter.device_of(mock.Mock(location=lambda: "device")) == device


CARDS = {
    "torch": (torch_card, ["cuda", "npu", "xpu", "mps"]),
    "paddle": (paddle_card, ["cuda", "npu", "xpu", "mlu"]),
    "mindspore": (mindspore_card, ["cuda", "npu"]),
    "jittor": (jittor_card, ["cuda", "npu"]),
}
check_card, DEVICES = CARDS[FRAMEWORK]


def load(device):
    loading.load.cache_clear()
    return loading.load(Stack(framework=FRAMEWORK, device=device))


@pytest.mark.parametrize("device", DEVICES)
def test_the_adapter_selects_the_card(device, monkeypatch):
    with mock.patch.dict(os.environ):
        check_card(device, monkeypatch)


def test_an_absent_card_is_an_error():
    with pytest.raises(DeviceError, match="finds no cuda device"):
        load("cuda")
