"""Where a site computes, and in which precision."""

import os
from dataclasses import dataclass
from typing import Self

import torch

from fedcc.errors import FedccError
from fedcc.settings.site import SiteSettings


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    precision: torch.dtype

    @classmethod
    def of(cls, site: SiteSettings, use_float32: bool = False) -> Self:
        if site.threads:
            torch.set_num_threads(site.threads)
        hardware = cls.choose(site.device)
        return cls(hardware.device, torch.float32) if use_float32 else hardware

    @classmethod
    def choose(cls, name: str = "auto") -> Self:
        """CUDA where there is a GPU. bf16 only where the hardware has it: emulated, it is slower than float32."""
        if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
            native_bf16 = torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()
            return cls(torch.device("cpu"), torch.bfloat16 if native_bf16 else torch.float32)
        device = torch.device("cuda" if name == "auto" else name)
        if (device.index or 0) >= torch.cuda.device_count():
            raise FedccError(f"site.yaml asks for device {name}, but there is no such GPU; use `device: auto`")
        return cls(device, torch.bfloat16 if torch.cuda.get_device_capability(device)[0] >= 8 else torch.float16)

    def autocast(self) -> torch.autocast:
        mixed = self.precision != torch.float32
        return torch.autocast(self.device.type, self.precision if mixed else None, enabled=mixed)

    @property
    def loader_workers(self) -> int:
        """A GPU needs feeding. On the CPU, loading is a small part of a step and workers would only take cores."""
        return min(8, (os.cpu_count() or 1) - 1) if self.device.type == "cuda" else 0
