"""Applying a model to files, and writing what `fedcc predict` leaves for each."""

import json
from array import array
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

import numpy as np
from PIL import Image

from fedcc.atomic import make_private_directory, use_private_umask
from fedcc.data.calibration import box_size_mm
from fedcc.data.formats import format_of
from fedcc.data.frames import UnreadableFrame, calibrations, frame_count, frame_rate, iter_frames
from fedcc.data.progress import progress, write_line
from fedcc.inference.best_frames import BestFrameSelector
from fedcc.inference.drafts import Drafts
from fedcc.inference.inputs import PredictionInputs
from fedcc.inference.model import FrameResult, Model
from fedcc.inference.tables import PredictionTables, open_predictions
from fedcc.report.csv_file import open_csv
from fedcc.report.drawing import FOUND, draw_boxes
from fedcc.report.predict_page import BestFrame, FileSummary, PredictionSummary
from fedcc.report.terminal import printable

ANNOTATED = "annotated"
PAGE_FILE = "index.html"
MAX_NAME_BYTES = 180
UNFINISHED_ERROR = "is not finished, since the command failed or was interrupted; run it again"


@dataclass
class Predictor:
    model: Model
    out: Path
    tables: PredictionTables
    drafts: Drafts | None
    _names: set[str] = field(default_factory=set)

    def predict(self, file: Path, relative: str) -> FileSummary:
        """A file that fails keeps the results of its frames before the failure, and the summary says why."""
        summary = FileSummary(str(file), self.model.card.settings.classes)
        name, confidence = self._new_name(file, relative), array("f")
        selector = BestFrameSelector[FrameResult](list(self.model.thresholds.values()))
        try:
            is_clip = (frames := frame_count(file)) > 1 or format_of(file) == "clip"
            results = self._record_results(file, summary, confidence, selector)
            if is_clip:
                self._write_video(progress(results, "Predicting", "frames", frames or None), file, name, summary)
            else:
                for result in results:
                    summary.picture = self._keep(result, name)
        except UnreadableFrame as error:
            summary.error = error.reason
        if summary.video:
            summary.confidence = np.reshape(confidence, (summary.frames, -1))
            self._write_timeline(name, summary)
            self._write_best_frames(selector, name, summary)
        return summary

    def _new_name(self, file: Path, relative: str) -> str:
        """One flat name for all of a file's outputs, which no other file has on any file system."""
        flat = (file.name if relative == file.as_posix() else relative.replace("/", "_")).lstrip("._")
        name = stem = flat.encode(errors="replace")[-MAX_NAME_BYTES:].decode(errors="ignore").replace(".", "_")
        if name.casefold() in self._names:
            name = f"{stem}.{len(self._names)}"
        self._names.add(name.casefold())
        return name

    def _record_results(
        self, file: Path, summary: FileSummary, confidence: array[float], selector: BestFrameSelector[FrameResult]
    ) -> Iterator[FrameResult]:
        scales = calibrations(file)
        for result in self.model.stream(iter_frames(file)):
            for detection in result.detections:
                self.tables.add(summary.file, detection, detection.box and box_size_mm(detection.box, scales))
            summary.planes.update(one.class_name for one in result.detections if one.box is None)
            confidence.extend(result.confidence)
            # A frame is a candidate only for the plane that it was given.
            is_candidate = self.model.card.settings.task != "planes" or result.confidence == result.confidence.max()
            selector.add(result, result.confidence * is_candidate)
            summary.frames += 1
            summary.frames_with_boxes += bool(result.detections)
            yield result

    def _annotated(self, result: FrameResult) -> np.ndarray:
        captions = [(one.box, f"{one.class_name} {one.score:.2f}") for one in result.detections]
        note = "PHANTOM model: of no use on patients" if self.model.card.phantom else "Research use only"
        said = [caption for box, caption in captions if not box] if captions else ["Nothing found"]
        return draw_boxes(
            result.pixels, [(box, text, FOUND) for box, text in captions if box], ". ".join([*said, note])
        )

    def _keep(self, result: FrameResult, name: str) -> str:
        picture = f"{ANNOTATED}/{name}.jpg"
        Image.fromarray(self._annotated(result)).save(self.out / picture, quality=92)
        if self.drafts:
            self.drafts.add(name, result)
        return picture

    def _write_video(self, results: Iterable[FrameResult], file: Path, name: str, summary: FileSummary) -> None:
        from fedcc.inference.video import VideoWriter  # PyAV, which stills do not need

        results = iter(results)
        if (first := next(results, None)) is None:
            raise UnreadableFrame(file, "holds no frame")
        summary.video = f"{ANNOTATED}/{name}.mp4"
        with closing(VideoWriter(self.out / summary.video, frame_rate(file), *first.pixels.shape[::-1])) as video:
            for result in chain([first], results):
                video.write(self._annotated(result))

    def _write_timeline(self, name: str, summary: FileSummary) -> None:
        assert summary.confidence is not None
        summary.timeline = f"{ANNOTATED}/{name}.timeline.csv"
        with open_csv(self.out / summary.timeline, ["frame", *summary.classes]) as table:
            table.write([frame, *(round(float(one), 4) for one in row)] for frame, row in enumerate(summary.confidence))

    def _write_best_frames(self, selector: BestFrameSelector[FrameResult], name: str, summary: FileSummary) -> None:
        for class_index, frames in enumerate(selector.select_frames()):
            for frame in frames:
                result = selector.items[frame]
                picture, score = self._keep(result, f"{name}.frame{frame:05}"), float(result.confidence[class_index])
                summary.best.append(BestFrame(summary.classes[class_index], frame, round(score, 4), picture))


def predict_inputs(model: Model, inputs: PredictionInputs, out: Path, write_drafts: bool) -> PredictionSummary:
    """Write every output into `out`, owner-only. `summary.json` names every input, also if this function raises."""
    classes = model.card.settings.classes
    files = [FileSummary(str(file), classes, error=UNFINISHED_ERROR) for file, _ in inputs.readable]
    files += [FileSummary(path, classes, error=reason) for path, reason in inputs.unsupported.items()]
    summary = PredictionSummary(model.thresholds, model.card.phantom, files, inputs.errors | inputs.ignored)
    with use_private_umask():
        make_private_directory(out)
        (out / ANNOTATED).mkdir()
        drafts = Drafts(out / "drafts", classes) if write_drafts else None
        try:
            with open_predictions(out) as tables:
                predictor = Predictor(model, out, tables, drafts)
                for index, (file, relative) in enumerate(progress(inputs.readable, "Predicting", "files")):
                    files[index] = predictor.predict(file, relative)
                    if files[index].frames:
                        write_line(printable(f"{file}: {files[index].verdict}"))
        finally:
            (out / "summary.json").write_text(json.dumps(summary.as_json(), indent=1))
            (out / PAGE_FILE).write_text(summary.render_page(), "utf-8", "replace")
    return summary
