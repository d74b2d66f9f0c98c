"""What `fedcc predict` says about each file: as a line, in `summary.json`, and on a local page."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from fedcc.report.chart import Chart, Line, colours_of, ticks
from fedcc.report.pages import render

SUMMARY_FORMAT = 1
TIMELINE_POINTS = 600
THRESHOLD_ALPHA = "66"
"""The opacity of a class's threshold line, as the last two digits of its hex colour."""


@dataclass(frozen=True)
class BestFrame:
    class_name: str
    frame: int
    score: float
    picture: str


@dataclass
class FileSummary:
    """Pictures, videos and timelines are paths within the output folder."""

    file: str
    classes: Sequence[str]
    frames: int = 0
    frames_with_boxes: int = 0
    error: str | None = None
    picture: str | None = None
    video: str | None = None
    timeline: str | None = None
    best: list[BestFrame] = field(default_factory=list)
    confidence: np.ndarray | None = None
    """Of a clip: (frames, classes)."""
    planes: Counter[str] = field(default_factory=Counter)
    """From a classifier: the frames that were given each plane."""

    @property
    def verdict(self) -> str:
        """It speaks of the model's output, and never of the fetus."""
        if not self.frames:
            return self.error or ""
        if not self.frames_with_boxes:
            text = "nothing found" + (f" in {self.frames:,} frames" if self.video else "")
        elif self.video:
            best = ", ".join(f"{one.frame} ({one.class_name} {one.score:.2f})" for one in self.best)
            steadiness = f"best frames: {best}" if best else "none of them steady over its neighbours"
            planes = ", ".join(f"{name} in {count:,}" for name, count in self.planes.most_common())
            text = f"{planes or f'found in {self.frames_with_boxes:,}'} of {self.frames:,} frames; {steadiness}"
        else:
            text = next(iter(self.planes), "found")
        return f"{text}. The rest {self.error}" if self.error else text

    def as_json(self) -> dict[str, Any]:
        values = {
            name: value for name, value in asdict(self).items() if name not in ("classes", "confidence", "planes")
        }
        values |= {"planes": dict(self.planes)} if self.planes else {}
        values["best"] = [{"class": one.pop("class_name"), **one} for one in values["best"]]
        return values

    def chart(self, thresholds: Mapping[str, float]) -> Chart:
        """A long clip's line shows the best of each run of frames."""
        assert self.confidence is not None
        starts = range(0, self.frames, -(-self.frames // TIMELINE_POINTS))
        peaks, colours = np.maximum.reduceat(self.confidence, starts).T.tolist(), colours_of(self.classes)
        levels = [(f"{name} threshold", score, colours[name] + THRESHOLD_ALPHA) for name, score in thresholds.items()]
        if len(set(thresholds.values())) == 1:
            levels = [("threshold", levels[0][1], "#8a94a3")]
        lines = [Line(name, [(0, score), (self.frames - 1, score)], colour) for name, score, colour in levels]
        lines += [
            Line(name, list(zip(starts, row, strict=True)), colours[name])
            for name, row in zip(self.classes, peaks, strict=True)
        ]
        return Chart("Confidence through the clip", "Frame", "Score", ticks(self.frames, whole=True), ticks(1), lines)


@dataclass
class PredictionSummary:
    """The results of one `fedcc predict` command."""

    thresholds: Mapping[str, float]
    phantom_model: bool
    files: list[FileSummary]
    """Every image and video, with an `error` if it was not processed to its end."""
    skipped: Mapping[str, str]
    """Every other input path, with the reason: absent, not listable, or neither an image nor a video."""

    def describe_thresholds(self) -> str:
        scores = set(self.thresholds.values())
        if len(scores) == 1:
            return f"Threshold {scores.pop():.3f}"
        return "Thresholds: " + ", ".join(f"{name} {score:.3f}" for name, score in self.thresholds.items())

    def as_json(self) -> dict[str, Any]:
        return {
            "format": SUMMARY_FORMAT,
            "min_score": min(self.thresholds.values()),
            "thresholds": dict(self.thresholds),
            "phantom_model": self.phantom_model,
            "files": [file.as_json() for file in self.files],
            "skipped": [{"file": path, "reason": reason} for path, reason in self.skipped.items()],
        }

    def render_page(self) -> str:
        return render("predict_page.html", summary=self)
