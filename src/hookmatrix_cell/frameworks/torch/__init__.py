"""PyTorch, with torch-npu for Ascend."""
