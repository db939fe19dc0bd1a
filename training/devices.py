"""What differs between training on a CPU and on a GPU."""

import time

import torch

from training.errors import InputError
from training.target import Target


def pick_device(name: str) -> torch.device:
    if name == "cuda" and not torch.cuda.is_available():
        raise InputError("--device cuda: PyTorch finds no CUDA GPU")
    return torch.device("cuda" if name != "cpu" and torch.cuda.is_available() else "cpu")


def fastest_dtype(device: torch.device) -> torch.dtype:
    """bfloat16 where the hardware multiplies it. Emulated, it is slower than float32."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32


def autocast(target: Target) -> torch.autocast:
    """Multiplies a drafter's float32 weights in the target's precision."""
    return torch.autocast(target.device.type, torch.bfloat16, enabled=target.head.dtype == torch.bfloat16)


def work_clock(device: torch.device) -> float:
    """Seconds of the GPU, or of all CPU cores together."""
    return time.process_time() if device.type == "cpu" else time.monotonic()
