"""The processes that `torchrun` has started, or this one alone."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import distributed

from fedcc.training.hardware import Hardware


@dataclass(frozen=True)
class Team:
    hardware: Hardware
    rank: int = 0
    size: int = 1

    def add_up(self, tensors: Sequence[torch.Tensor]) -> None:
        """Replace each by its sum over the processes, in one exchange."""
        if self.size > 1:
            flat = torch.cat([tensor.flatten() for tensor in tensors])
            distributed.all_reduce(flat)
            for tensor, part in zip(tensors, flat.split([tensor.numel() for tensor in tensors]), strict=True):
                tensor.copy_(part.view_as(tensor))

    def agrees_on(self, number: int) -> bool:
        numbers = torch.zeros(self.size, dtype=torch.int64, device=self.hardware.device)
        numbers[self.rank] = number
        self.add_up([numbers])
        return bool((numbers == number).all())


@contextmanager
def join_team() -> Iterator[Team]:
    if int(os.environ.get("WORLD_SIZE", "1")) == 1:
        yield Team(Hardware.choose())
        return
    hardware = Hardware.choose(f"cuda:{os.environ['LOCAL_RANK']}" if torch.cuda.is_available() else "cpu")
    if hardware.device.type == "cuda":
        torch.cuda.set_device(hardware.device)
    distributed.init_process_group("nccl" if hardware.device.type == "cuda" else "gloo")
    try:
        yield Team(hardware, distributed.get_rank(), distributed.get_world_size())
    finally:
        distributed.destroy_process_group()
