"""Users' text, made safe for a terminal."""

import sys
from collections.abc import Iterable

from fedcc.data.problems import Problem, abridge


def printable(text: str) -> str:
    """File and class names are users' text: escape control characters, and what the terminal cannot show."""
    text = "".join(char if char.isprintable() or char == "\n" else ascii(char)[1:-1] for char in text)
    encoding = sys.stdout.encoding or "utf-8"
    return text.encode(encoding, "backslashreplace").decode(encoding)


def problems_text(problems: Iterable[Problem]) -> str:
    return printable("\n".join(f"{problem.severity}: {problem}" for problem in abridge(problems)))
