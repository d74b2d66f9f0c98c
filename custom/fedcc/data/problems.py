"""What a check finds wrong. Problems name files and patients, so they stay at the site."""

import logging
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal

SHOWN_PER_KIND = 20


@dataclass(frozen=True, slots=True)
class Problem:
    severity: Literal["error", "warning"]
    """An error stops training."""
    kind: str
    file: str
    """Empty if the problem is with the site as a whole."""
    line: int | None
    message: str

    def __str__(self) -> str:
        place = self.file if self.line is None else f"{self.file}:{self.line}"
        return f"{place}: {self.message}" if place else self.message


class Problems(list[Problem]):
    def error(self, kind: str, file: str | Path, message: str, line: int | None = None) -> None:
        self.append(Problem("error", kind, str(file), line, message))

    def warn(self, kind: str, file: str | Path, message: str, line: int | None = None) -> None:
        self.append(Problem("warning", kind, str(file), line, message))

    @property
    def errors(self) -> list[Problem]:
        return [problem for problem in self if problem.severity == "error"]


def abridge(problems: Iterable[Problem]) -> list[Problem]:
    """Errors first, and only the first few of each kind, so that one mistake in every file does not hide the rest."""
    counts: Counter[tuple[Literal["error", "warning"], str]] = Counter()
    shown = []
    for problem in problems:
        counts[problem.severity, problem.kind] += 1
        if counts[problem.severity, problem.kind] <= SHOWN_PER_KIND:
            shown.append(problem)
    for (severity, kind), count in counts.items():
        if count > SHOWN_PER_KIND:
            more = f"and {count - SHOWN_PER_KIND:,} more of this kind; `fedcc check --json` lists them all"
            shown.append(Problem(severity, kind, "", None, more))
    return sorted(shown, key=lambda problem: (problem.severity, problem.kind))


@cache
def log_warning_count(warning_count: int, command: str) -> None:
    """Once in a process, though every task loads the data. Only a count: an administrator may read a site's log."""
    logging.getLogger(__name__).warning("The data has %d warnings; `%s` lists them", warning_count, command)
