"""PaddlePaddle, with paddle-custom-npu for Ascend."""
