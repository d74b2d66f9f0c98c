"""Progress with the time left, on standard error, for work that turns out to be long."""

import sys
from collections.abc import Iterable

from tqdm import tqdm


def progress[Item](items: Iterable[Item], title: str, unit: str, total: int | None = None) -> Iterable[Item]:
    """A bar in a terminal after two seconds; in a log, a line every ten seconds."""
    pause = (2, 0.2) if sys.stderr.isatty() else (10, 10)
    return tqdm(items, desc=title, total=total, unit=f" {unit}", delay=pause[0], mininterval=pause[1], leave=False)


def write_line(text: str) -> None:
    """Print to standard output without breaking a bar."""
    if sys.stderr.isatty():
        tqdm.write(text)
    else:
        print(text, flush=True)
