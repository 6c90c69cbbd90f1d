"""The device, precision and number of threads that are fastest on this machine."""

import ctypes
import os
import platform
import re
from dataclasses import dataclass
from typing import Any

import torch

from plantbench.errors import InputError
from plantbench.files import cores

_DTYPES = {"bf16-mixed": torch.bfloat16, "16-mixed": torch.float16, "32-true": None}


@dataclass(frozen=True)
class Hardware:
    """A device, and a precision as Lightning spells it."""

    device: torch.device
    precision: str

    @classmethod
    def choose(
        cls, accelerator: str = "auto", precision: Any = "auto", threads: int | None = None, index: int = 0
    ) -> Hardware:
        """Resolve the `auto` values, and set the number of threads for this process. `index` chooses among GPUs."""
        device = _device(accelerator, index)
        precision = {"32": "32-true", "16": "16-mixed", "bf16": "bf16-mixed"}.get(str(precision), precision)
        if precision == "auto":
            precision = _fastest_precision(device)
        if precision not in _DTYPES:
            raise InputError(f"trainer.precision={precision} is not one of auto, {', '.join(_DTYPES)}.")
        # The number of threads changes the order of sums, so it must not depend on what a launcher hands each job.
        torch.set_num_threads(threads or int(os.environ.get("PLANTBENCH_THREADS") or min(cores(), 32)))
        _keep_freed_memory()
        return cls(device, precision)

    def in_float32(self) -> Hardware:
        return Hardware(self.device, "32-true")

    def autocast(self) -> torch.autocast:
        dtype = _DTYPES.get(self.precision)
        return torch.autocast(self.device.type, dtype, enabled=dtype is not None)

    def workers(self, devices: int) -> int:
        """Loader processes for each device. On a small CPU they would only take cores from the network."""
        if self.device.type == "cpu":
            return cores() // 8
        return max(1, min(cores() // devices - 1, 16))

    def describe(self) -> dict[str, Any]:
        if self.device.type == "cuda":
            name = torch.cuda.get_device_name(self.device)
        else:
            name = f"{platform.machine()} {self.device.type.upper()}"
        return {"device": name, "threads": torch.get_num_threads(), "precision": self.precision}


def _device(accelerator: str, index: int) -> torch.device:
    if accelerator == "auto":
        accelerator = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        device = torch.device("cuda" if accelerator == "gpu" else accelerator)
    except RuntimeError as error:
        raise InputError(f"There is no device named {accelerator}. Use auto, cpu, cuda or mps.") from error
    if device.type == "mps" and not torch.backends.mps.is_available():
        raise InputError("The device mps was asked for, but torch finds none. It needs a Mac with Apple's own chip.")
    if device.type != "cuda":
        return device
    device = torch.device("cuda", index if device.index is None else device.index)
    if device.index >= torch.cuda.device_count():
        raise InputError(f"The device {device} was asked for, but torch finds no such CUDA device.")
    _check_kernels(device)
    torch.cuda.set_device(device)  # Otherwise every process would also take memory on the first GPU.
    return device


def _check_kernels(device: torch.device) -> None:
    major, minor = torch.cuda.get_device_capability(device)
    built_for = [int(number) for number in re.findall(r"(?:sm|compute)_(\d+)", " ".join(torch.cuda.get_arch_list()))]
    if built_for and 10 * major + minor < min(built_for):
        raise InputError(
            f"This build of torch has no kernels for the {torch.cuda.get_device_name(device)}. Install one for an "
            "older CUDA from pytorch.org, or use trainer.accelerator=cpu (--device cpu)."
        )


def pixels_per_call(device: torch.device, on_cpu: int, on_gpu: int) -> int:
    """How many pixels a network predicts at once. A small GPU gets fewer, so that each has a kilobyte of memory."""
    if device.type == "cuda":
        return min(on_gpu, torch.cuda.get_device_properties(device).total_memory // 1024)
    return on_cpu


def _fastest_precision(device: torch.device) -> str:
    """Emulated bfloat16 is slower than float32, so require hardware support."""
    if device.type == "cuda":
        return "bf16-mixed" if torch.cuda.is_bf16_supported(including_emulation=False) else "16-mixed"
    if device.type == "cpu" and (torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()):
        return "bf16-mixed"
    return "32-true"


def _keep_freed_memory() -> None:
    """glibc returns large blocks to the system at once, so every step would fault its activations in anew."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        for option in (trim_threshold, mmap_threshold):
            ctypes.CDLL(None).mallopt(option, 2**30)
