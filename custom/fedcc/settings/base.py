"""What all settings share: strict fields, and errors that name the file and the setting."""

from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from fedcc.errors import FedccError


class Settings(BaseModel):
    """Immutable, and closed: a misspelt key is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)

    @classmethod
    def parse(cls, values: Any, source: str | Path) -> Self:
        """Check `values`, which came from `source`, and report every mistake at once."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            lines = []
            for mistake in error.errors():
                setting = ".".join(str(part) for part in mistake["loc"])
                reason = mistake["msg"].removeprefix("Value error, ")
                if mistake["type"] == "extra_forbidden":
                    reason = "no such setting; check its spelling against docs/settings.md"
                lines.append(f"{source}: {setting}: {reason}" if setting else f"{source}: {reason}")
            raise FedccError("\n".join(lines)) from None
