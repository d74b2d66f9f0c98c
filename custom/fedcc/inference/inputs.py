"""Classifies every file that `fedcc predict` is given, so that none is skipped without a record."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from fedcc.data.formats import SUPPORTED
from fedcc.data.frames import UnreadableFrame, frame_count
from fedcc.data.problems import Problems
from fedcc.data.walk import find_inputs, list_files


@dataclass(frozen=True)
class PredictionInputs:
    """Each dictionary maps a path to the reason why it is not processed."""

    readable: list[tuple[Path, str]]
    """Each file to process, with its path within the directory that was given."""
    unsupported: dict[str, str]
    """Images and videos that cannot be processed."""
    errors: dict[str, str]
    """Paths that are absent or cannot be listed."""
    ignored: dict[str, str]
    """Files that are not recognised as an image or a video. They do not fail the command."""

    def has_at_most(self, max_frame_count: int) -> bool:
        """By the files' headers. A clip whose header has no frame count may be of any length."""
        total = 0
        for file, _ in self.readable:
            with suppress(UnreadableFrame):
                total += frame_count(file) or max_frame_count + 1
            if total > max_frame_count:
                return False
        return True


def list_inputs(paths: Sequence[Path], output_directory: Path) -> PredictionInputs:
    problems = Problems()
    readable = find_inputs(paths, output_directory, problems)
    listings = [list_files(str(path), Problems()) for path in paths if path.is_dir()]
    other_files = [file for listing in listings for file in (*listing.texts, *listing.others)]
    return PredictionInputs(
        readable,
        unsupported={problem.file: problem.message for problem in problems if problem.kind == "format"},
        errors={problem.file: problem.message for problem in problems if problem.kind != "format"},
        ignored=dict.fromkeys(other_files, f"is skipped, since it is not {SUPPORTED}"),
    )
