"""The page of `fedcc check`: one local HTML file with the counts, the problems, and frames as the model sees them."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from importlib.resources import files
from pathlib import Path

from PIL import Image

from fedcc import __version__
from fedcc.data.frame_writer import OWNER_ONLY_FILE
from fedcc.data.frames import UnreadableFrame, read_frame
from fedcc.data.labels.export import Entry
from fedcc.data.overlay import spread_over_patients
from fedcc.data.problems import abridge
from fedcc.data.survey import Survey
from fedcc.data.tally import count_rows
from fedcc.report.local_page import has_fingerprint, refuse_foreign_file, write_local_page
from fedcc.report.pages import data_url, render
from fedcc.settings.site import Rectangle

_IMAGE_SIZE = 544
_FLAGGED, _POSITIVES, _BACKGROUNDS, _UNMASKED = 6, 12, 6, 6


def overlay_yaml(rectangles: Sequence[Rectangle]) -> str:
    """To paste into `site.yaml`."""
    rows = "".join(f"\n  - [{', '.join(f'{value:g}' for value in rectangle)}]" for rectangle in rectangles)
    return f"overlay:{rows or ' []'}"


def write_check_page(file: Path, name: str, survey: Survey, proposed: Sequence[Rectangle]) -> None:
    """Write the page, for its owner's eyes only. A page that is up to date stays, which spares loading PyTorch."""
    template = files("fedcc.report").joinpath("check_page.html").read_text(encoding="utf-8")
    frames, overlay = survey.frames, survey.settings.overlay or ()
    samples, unmasked = _samples(survey), spread_over_patients(frames, _UNMASKED)
    values = {
        "name": name,
        "phantom": survey.settings.phantom is not None,
        "can_train": not survey.problems.errors,
        "problems": abridge(survey.problems),
        "rows": count_rows(survey.export),
        "overlay": overlay,
        "proposed": proposed,
        "proposed_yaml": overlay_yaml(proposed),
    }
    fingerprint = hashlib.sha256(ascii((__version__, template, values, samples, unmasked)).encode()).hexdigest()
    refuse_foreign_file(file, "check")
    if not has_fingerprint(file, "check", fingerprint):
        html = render("check_page.html", **values, samples=_figures(samples, overlay), unmasked=_figures(unmasked, ()))
        write_local_page(file, "check", html, fingerprint)
    file.chmod(OWNER_ONLY_FILE)  # also a page that was copied or restored


def _samples(survey: Survey) -> list[Entry]:
    """Frames with a warning about a box first, then frames with boxes, then background."""
    named = {problem.file for problem in survey.problems if problem.kind in ("masked_box", "clipped")}
    flagged: list[Entry] = []
    positives: list[Entry] = []
    backgrounds: list[Entry] = []
    for frame in survey.frames:
        is_flagged = frame.path in named or (frame.label in named and frame.stated_size is None)
        (flagged if is_flagged else positives if frame.boxes else backgrounds).append(frame)
    return [
        *spread_over_patients(flagged, _FLAGGED),
        *spread_over_patients(positives, _POSITIVES),
        *spread_over_patients(backgrounds, _BACKGROUNDS),
    ]


def _figures(frames: Sequence[Entry], overlay: Sequence[Rectangle]) -> list[tuple[Entry, str, str]]:
    """Each frame with its file's name and its picture."""
    if not frames:
        return []
    from fedcc.data.preprocess import Preprocess

    preprocess, figures = Preprocess(_IMAGE_SIZE, False, overlay), []
    for frame in frames:
        with suppress(UnreadableFrame):
            figures.append(
                (frame, Path(frame.path).name, data_url(Image.fromarray(preprocess(read_frame(Path(frame.path))))))
            )
    return figures
