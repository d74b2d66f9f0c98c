"""A run's rounds as a TensorBoard event file."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from tensorboardX import RecordWriter
from tensorboardX.proto.event_pb2 import Event
from tensorboardX.summary import scalar


def _scalars(record: Mapping[str, Any]) -> Iterator[tuple[str, float | None]]:
    yield from ((f"round/{name}", record[name]) for name in ("loss", "seconds", "bytes_up", "bytes_down"))
    if val := record["val"]:
        sites = {f"site_{site}": scores for site, scores in val["sites"].items()}
        for group, scores in {"pooled": val["pooled"], "mean": val["mean"], **sites}.items():
            overall = {name: value for name, value in scores.items() if name not in ("classes", "withheld")}
            yield from ((f"val_{name}/{group}", value) for name, value in overall.items())
        for class_name, scores in val["pooled"]["classes"].items():
            yield from ((f"val_{name}/class_{class_name}", value) for name, value in scores.items())


class Board:
    """Writes in the caller's thread, so that a full disk is the caller's error. A resumed run writes all anew."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        self._file = folder / "events.out.tfevents.fedcc"
        self._events: dict[tuple[int, str], bytes] = {}

    def show(self, rounds: Sequence[Mapping[str, Any]]) -> None:
        """Earlier events keep their bytes and places, so a running TensorBoard reads on."""
        for record in rounds:
            for tag, value in _scalars(record):
                if value is not None and (key := (record["round"], tag)) not in self._events:
                    event = Event(wall_time=time.time(), step=record["round"], summary=scalar(tag, value))
                    self._events[key] = event.SerializeToString()
        with closing(RecordWriter(str(self._file))) as writer:
            for event in self._events.values():
                writer.write(event)
