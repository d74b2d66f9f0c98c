"""The frames that a pretraining run draws from."""

import logging
from pathlib import Path

from fedcc.data.corpus.hold_out import may_hold_test_frames
from fedcc.data.fact_cache import Facts
from fedcc.data.facts import learn_facts
from fedcc.data.problems import Problems
from fedcc.data.walk import walk
from fedcc.errors import ErrorKind, FedccError

_log = logging.getLogger(__name__)


def corpus_frames(folder: Path) -> list[Path]:
    """Its single frames, in a fixed order. A folder with anyone's test patients must be curated first."""
    listing = walk(str(folder), problems := Problems())
    if problems.errors:
        raise FedccError(str(problems.errors[0]), ErrorKind.DATA)
    if sign := may_hold_test_frames(listing):
        raise FedccError(f"{sign}: this folder may hold test patients; make a corpus of it with `fedcc curate`")
    facts = learn_facts(listing.pictures, folder, None)
    files = [Path(path) for path in listing.pictures if isinstance(one := facts[path], Facts) and one.frames == 1]
    if not files:
        raise FedccError(f"{folder}: holds no single frames; `fedcc curate` makes them of clips and sweeps")
    if skipped := len(facts) - len(files):
        _log.warning("%d files are clips or unreadable, and are left out; `fedcc curate` takes clips too", skipped)
    return files
