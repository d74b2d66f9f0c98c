"""What a site is willing to share: the `share` block of its `site.yaml`."""

from typing import Literal

from pydantic import Field

from fedcc.settings.base import Settings

TensorKind = Literal["lora", "head", "backbone"]


class SharePolicy(Settings):
    tensors: tuple[TensorKind, ...] = ("lora", "head")
    """Kinds of tensors that may leave."""
    max_reply_mb: float = Field(default=16, gt=0)
    """The largest reply, in millions of bytes."""
    min_patients: int = Field(default=5, ge=1)
    """The fewest patients behind an update or a statistic."""
    phantom: bool = False
    """Whether a provisioned site may train on the phantom. The simulator always may."""
