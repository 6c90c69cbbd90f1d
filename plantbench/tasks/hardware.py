"""The fast path for the machine at hand."""

import ctypes
import os
import platform
from dataclasses import dataclass
from typing import Any

import torch

from plantbench.errors import InputError
from plantbench.files import cores

_DTYPES = {"bf16-mixed": torch.bfloat16, "16-mixed": torch.float16, "32-true": None}


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    precision: str

    @classmethod
    def choose(cls, accelerator: str = "auto", precision: Any = "auto", threads: int | None = None) -> "Hardware":
        cuda = accelerator in ("gpu", "cuda") or (accelerator == "auto" and torch.cuda.is_available())
        if cuda and not torch.cuda.is_available():
            raise InputError(f"trainer.accelerator={accelerator}, but torch finds no CUDA device.")
        device = torch.device("cuda" if cuda else "cpu" if accelerator == "auto" else accelerator)
        precision = {"32": "32-true", "16": "16-mixed", "bf16": "bf16-mixed"}.get(str(precision), precision)
        if precision == "auto":
            precision = "bf16-mixed" if _has_bfloat16(device) else "16-mixed" if cuda else "32-true"
        if precision not in _DTYPES:
            raise InputError(f"trainer.precision={precision} is not one of auto, {', '.join(_DTYPES)}.")
        # Launchers hand each job fewer threads, and the order of sums follows the threads. Results must not.
        torch.set_num_threads(threads or int(os.environ.get("PLANTBENCH_THREADS") or min(cores(), 32)))
        _keep_freed_memory()
        return cls(device, precision)

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, _DTYPES[self.precision], enabled=self.precision != "32-true")

    def workers(self, devices: int) -> int:
        """On a CPU, loading in another process would only take cores from the network."""
        return cores() // 8 if self.device.type == "cpu" else max(1, min(cores() // devices - 1, 16))

    def describe(self) -> dict[str, Any]:
        name = torch.cuda.get_device_name() if self.device.type == "cuda" else f"{platform.machine()} CPU"
        return {"device": name, "threads": torch.get_num_threads(), "precision": self.precision}


def _has_bfloat16(device: torch.device) -> bool:
    """In hardware: emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and (torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported())


def _keep_freed_memory() -> None:
    """glibc returns large blocks to the system at once, so every step would fault its activations in anew."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        for option in (trim_threshold, mmap_threshold):
            ctypes.CDLL(None).mallopt(option, 2**30)
