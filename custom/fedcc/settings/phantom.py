"""The `phantom` block of a `site.yaml`: synthetic frames in place of patient data."""

from typing import Literal

from pydantic import Field

from fedcc.settings.base import Settings


class PhantomSettings(Settings):
    scanner: Literal["voluson_e10", "hera_w10", "hera_z20"]
    seed: int = Field(default=0, ge=0)
    patients: int = Field(default=20, ge=3, le=10_000)
    """Split 60 / 20 / 20 into train, val and test."""
    frames_per_patient: int = Field(default=5, ge=2, le=1_000)
